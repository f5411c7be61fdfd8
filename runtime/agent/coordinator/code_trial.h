#pragma once

#include <optional>
#include <string>

#include "agent/messages.h"

namespace rankwise::agent {

/// Follows pushed code until it has run for a while. Till then a failure is most likely a slip,
/// which a restart would repeat and the next push will mend. Pure: it is told the time.
class CodeTrial {
 public:
  /// True if ranks that run now have other code.
  bool follow(const protocol::Handover& handover);
  std::string version() const { return code_ ? code_->version : ""; }
  std::int64_t revision() const { return state_.revision; }

  void attempt_started(int attempt, Time now);
  /// `reports_steps` if the program is known to, though it may not have yet.
  void note_progress(std::optional<Time> first_step, bool reports_steps, Time now);
  /// Whether the code is new, has only just started, and has made no step.
  bool has_barely_begun(Time now) const;
  /// Until when the job waits for a push. Empty if the failure is to be charged.
  std::optional<Time> excuse(const protocol::Failure& failure, Time now);
  /// No push has come.
  void give_up_waiting();

  /// Empty without code.
  std::optional<protocol::CodeState> state() const;

 private:
  std::optional<protocol::Code> code_;
  protocol::CodeState state_;
  Seconds patience_{0};
  Time started_at_;
  std::optional<Time> waits_until_;
};

}  // namespace rankwise::agent
