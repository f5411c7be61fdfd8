#include <algorithm>

#include "base/strformat.h"
#include "base/text.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

constexpr std::size_t kFailuresKept = 5;
constexpr std::size_t kQuotedBytes = 200;

std::string what_happened(const Failure& failure) {
  const int code = failure.exit_code.value_or(0);
  if (failure.reason == "InitError")
    return strformat("had an init container exit with code {}", code);
  if (const auto reason = protocol::failure_reason_named(failure.reason)) {
    switch (*reason) {
      using enum protocol::FailureReason;
      case oom_killed: return "was killed for lack of memory (OOMKilled)";
      case hang: return "hung";
      case early_exit: return "exited with code 0 while the job still needed it";
      case non_finite:
        return strformat("reported a loss that stopped being finite at step {}",
                         failure.step.value_or(0));
      case start_error: return "could not start";
      case signal:
        return strformat("was killed by signal {} (exit code {})", std::int64_t{code} - 128, code);
      case error:
        if (failure.exit_code) return strformat("exited with code {}", code);
    }
  }
  return strformat("failed ({})", one_line(failure.reason, kQuotedBytes));
}

}  // namespace

bool record_failure(Status& status, const Failure& failure) {
  std::vector<Failure>& failures = status.failures;
  const auto place = std::ranges::lower_bound(failures, failure.attempt, {}, &Failure::attempt);
  if (place != failures.end() && place->attempt == failure.attempt) {
    // A termination message may have had to shorten what the coordinator told in full.
    const bool is_same = place->rank == failure.rank && place->reason == failure.reason;
    if (is_same && failure.log_tail.size() > place->log_tail.size()) {
      place->log_tail = failure.log_tail;
    }
    return false;
  }
  if (place == failures.begin() && failures.size() >= kFailuresKept) return false;
  failures.insert(place, failure);
  if (failures.size() > kFailuresKept) failures.erase(failures.begin());
  blame_node(status, failure.node_name);
  return true;
}

std::string describe(const Failure& failure) {
  std::string who = "pod " + failure.pod_name;
  if (!failure.node_name.empty()) who += " on " + failure.node_name;
  if (failure.rank) who = strformat("rank {} ({})", *failure.rank, who);
  const std::string quote = last_line(failure.log_tail, kQuotedBytes);
  return strformat("{} {}{}{}", who, what_happened(failure), quote.empty() ? "" : ": ", quote);
}

}  // namespace rankwise::job
