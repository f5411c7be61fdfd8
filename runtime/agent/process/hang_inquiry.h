#pragma once

#include <list>
#include <optional>
#include <vector>

#include "agent/frameworks/torch.h"
#include "agent/process/rank.h"

namespace rankwise::agent {

/// Finds out where hung ranks stand, and has their Python stacks written to the log.
///
/// Every process is stopped first, so that one rank's death cannot move another. Then each rank is
/// aborted, which makes Python's faulthandler print its threads.
class HangInquiry {
 public:
  HangInquiry(Console& console, std::list<Rank>& ranks, Vaults& vaults);

  /// Returns when to call it next, or nothing once it is done.
  std::optional<Deadline> advance(Time now);
  /// For the ranks that had not exited.
  std::vector<RankEnd> findings(const std::map<int, Heartbeat>& heartbeats) const;
  bool covers(const Rank& rank) const;

 private:
  struct Subject {
    /// The command that it is, or that it runs under.
    Rank* command = nullptr;
    std::optional<int> rank;
    bool was_frozen = false;
    /// The process that has a stack to give; 0 once it has, or if none has.
    pid_t python = 0;
    std::optional<Deadline> deadline;
    std::uint64_t output_before = 0;
    std::optional<Time> last_output;
    std::optional<PythonStack> stack;
    std::string log_tail;
  };

  void add_subjects(Rank& command, const std::vector<pid_t>& processes);
  void abort(Subject& subject, Time now);
  static void collect(Subject& subject);
  bool await_relay(Time now);

  Console& console_;
  std::vector<Subject> subjects_;
  std::optional<Deadline> relay_deadline_;
};

}  // namespace rankwise::agent
