#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace rankwise::parallel {

/// Carries a task from the caller to its ranks, and their errors back. It is unnamed memory, which
/// ranks open through the caller's entry in /proc, so nothing is left however the caller ends.
class Mailbox {
 public:
  static Mailbox create(std::string_view task);
  static Mailbox open(const std::string& path);

  /// What other processes of this user give to `open`.
  std::string path() const;
  std::string task() const;

  /// Each local rank has a slot for its latest error. A long one loses its middle.
  void post_error(int slot, int attempt, std::string_view error) const;
  std::optional<std::string> error(int slot, int attempt) const;

 private:
  explicit Mailbox(Fd file) : file_(std::move(file)) {}

  Fd file_;
};

}  // namespace rankwise::parallel
