#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "rankwise/error.h"

namespace rankwise {

/// A failed system call, for callers that react to a particular errno.
class SystemError : public Error {
 public:
  SystemError(std::string_view what, int code)
      : Error(std::string(what) + ": " + std::generic_category().message(code)), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

[[noreturn]] inline void throw_errno(std::string_view what, int code = errno) {
  throw SystemError(what, code);
}

}  // namespace rankwise
