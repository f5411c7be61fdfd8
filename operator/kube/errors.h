#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "rankwise/error.h"

namespace rankwise::kube {

/// No whole answer arrived, so the request may or may not have taken effect.
class TransportError : public Error {
 public:
  using Error::Error;
};

/// The caller's stop token ended the request.
class Stopped : public TransportError {
 public:
  Stopped() : TransportError("the request was stopped") {}
};

/// The API server refused. `what()` is the server's own message.
class ApiError : public Error {
 public:
  ApiError(int code, std::string reason, const std::string& message,
           std::chrono::seconds retry_after = {})
      : Error(message), code_(code), reason_(std::move(reason)), retry_after_(retry_after) {}

  int code() const { return code_; }
  /// Such as "Forbidden" or "Invalid"; empty if the answer was not a Status.
  const std::string& reason() const { return reason_; }
  /// How long the server asked us to stay away; zero if it did not say.
  std::chrono::seconds retry_after() const { return retry_after_; }

  bool is_denied() const { return code_ == 401 || code_ == 403; }
  bool is_not_found() const { return code_ == 404; }
  bool is_already_exists() const { return code_ == 409 && reason_ == "AlreadyExists"; }
  bool is_conflict() const { return code_ == 409 && !is_already_exists(); }

 private:
  int code_;
  std::string reason_;
  std::chrono::seconds retry_after_;
};

}  // namespace rankwise::kube
