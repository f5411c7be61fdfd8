#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/timing.h"

namespace rankwise::agent {

/// The end of what a process wrote, on both streams, and what that says about a failure. Pure.
class Transcript {
 public:
  void append(std::string_view text, Time now);

  /// At least the last 32 KiB.
  std::string_view recent() const { return recent_; }
  /// How much was ever appended, and what is still held of all after such a count.
  std::uint64_t size() const { return size_; }
  std::string_view since(std::uint64_t size) const;
  /// Whole lines, fit for a status.
  std::string log_tail() const;

  std::optional<Time> first_output() const { return first_output_; }
  std::optional<Time> last_output() const { return last_output_; }

  /// When a traceback began, unless the process has plainly carried on since.
  std::optional<Time> error_began(Time now) const;
  /// The error is what a collective raises when another rank is gone.
  bool blames_peer(Time now) const;

 private:
  std::string recent_;
  std::uint64_t size_ = 0;
  std::optional<Time> first_output_, last_output_;
  std::optional<Time> error_at_;
  std::uint64_t error_offset_ = 0;
};

}  // namespace rankwise::agent
