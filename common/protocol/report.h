#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/code.h"
#include "protocol/divergence.h"
#include "protocol/failure_reason.h"
#include "protocol/restart_times.h"
#include "protocol/roster.h"

/// What agents tell the operator: live from the coordinator, and at the end in each pod's
/// termination message.
namespace rankwise::protocol {

inline constexpr std::size_t kMaxLogTailBytes = 2048;

/// The first rank to fail in one attempt.
struct Failure {
  int attempt = 0;
  /// Unknown when the command is itself a launcher and its ranks left no trace.
  std::optional<int> rank;
  int node_rank = 0;
  FailureReason reason = FailureReason::error;
  /// 128 plus the number for a signal.
  int exit_code = 0;
  std::string log_tail;
  /// Seconds since 1970.
  std::int64_t time = 0;
  /// With FailureReason::non_finite.
  std::optional<Divergence> divergence;
  /// Of code that had just been pushed. It was not charged, and says nothing about the snapshots.
  bool is_of_new_code = false;

  bool operator==(const Failure&) const = default;
};

/// How much of the training would survive a loss.
struct Safety {
  /// In storage.
  std::optional<std::int64_t> saved_step;
  /// In storage, or in the memory of two machines.
  std::optional<std::int64_t> safe_step;
  /// Why snapshots do not reach storage.
  std::string storage_problem;

  bool operator==(const Safety&) const = default;
};

/// Where the time of all attempts went, between their first step and their last.
struct Work {
  std::int64_t highest_step = 0;
  /// On steps above the highest so far, on steps that had been done before, and held up by saves.
  double seconds_trained = 0, seconds_repeated = 0, seconds_saving = 0;
  /// How much of the first two went into waiting for a loader.
  double seconds_waiting = 0;
  /// By which the first steps after restarts were slower than the rest.
  double seconds_warming_up = 0;

  double seconds() const {
    return seconds_trained + seconds_repeated + seconds_saving + seconds_warming_up;
  }
  void add_warm_up(double seconds);
  /// With one more attempt, which went from after `first_step` to `step`.
  Work plus(std::int64_t first_step, std::int64_t step, double elapsed, double saving,
            double waiting = 0) const;
  /// Of two accounts of one job, keeps the later.
  void merge(const Work& other);
  bool operator==(const Work&) const = default;
};

struct Progress {
  std::int64_t step = 0;
  std::optional<std::int64_t> total_steps;
  std::map<std::string, double> metrics;
  std::optional<double> seconds_left;
  std::optional<int> slowest_rank;
  /// From 0 to 1.
  std::optional<double> data_wait_share;
  /// Set once there has been no progress for many usual steps: when there last was, in seconds
  /// since 1970.
  std::optional<std::int64_t> stalled_since;
  Safety safety;
  Work work;

  bool operator==(const Progress&) const = default;
};

/// The job at one moment. An attempt's first has no step.
struct Sample {
  /// Seconds since 1970.
  double time = 0;
  int attempt = 0;
  std::optional<std::int64_t> step;
  std::optional<double> loss;
  /// Since the sample before.
  std::optional<double> seconds_per_step;

  bool operator==(const Sample&) const = default;
};

/// Enough for an operator that asks every few seconds to miss none.
inline constexpr std::size_t kMaxReportedSamples = 24;

/// The metrics by which a run is judged have "loss" in their name.
inline bool is_loss(std::string_view name) {
  return name.find("loss") != name.npos || name.find("Loss") != name.npos;
}

/// A member that an agent expects to hear from, and does not.
struct Absence {
  MemberId member{};
  /// Since its agent's last message, and since its kernel's last acknowledgement.
  double unheard_seconds = 0;
  double silent_seconds = 0;
  bool has_joined = false;
  /// The end of what its ranks had written, in case its machine is dead.
  std::string last_output;

  bool operator==(const Absence&) const = default;
};

/// What an agent that has a roster adds to a live report.
struct Presence {
  int term = 0;
  /// The coordinator names the members that it misses, and a member names the coordinator.
  std::vector<Absence> absent;
  /// There are more than kMaxAbsences.
  bool misses_more = false;
  /// Spares that are connected, preloaded and checked.
  std::vector<MemberId> ready_spares;
  /// From the last loss until the ranks were started again.
  std::optional<double> pause_seconds;
  /// This agent is ending, and its ranks are gone.
  bool has_left = false;
  /// Some member or spare has yet to say that the last attempt's ranks are gone.
  bool has_ranks = false;
  /// Some spare holds snapshots that the members have not yet superseded.
  bool spares_hold_snapshots = false;

  bool operator==(const Presence&) const = default;
};

inline constexpr std::size_t kMaxAbsences = 48;
/// So many of them have so much of their output.
inline constexpr std::size_t kMaxQuotedAbsences = 8;
inline constexpr std::size_t kMaxLastWordsBytes = 1024;

enum class Outcome {
  /// Not every member has joined yet, or one is being replaced.
  waiting,
  running,
  /// Every rank of the job exited 0 in an attempt that was not told to stop.
  completed,
  /// Final: the restarts ran out, or an exit code was fatal.
  failed,
  /// A failure was charged, and the next attempt needs a new set.
  recreate,
  /// An agent was signalled. Nothing was charged for it.
  stopped,
  /// An agent vanished or fell silent. Nothing was charged for it; the operator decides.
  peer_lost,
  /// This pod failed its health check, and has no ranks. The others go on.
  unhealthy,
};

struct Report {
  Outcome outcome = Outcome::waiting;
  /// The latest attempt that this agent knows of.
  int attempt = 0;
  /// Charged over the job's whole life, never more than the limit.
  int restarts = 0;
  /// The node that was signalled or lost first, or the first that has not joined.
  std::optional<int> lost_node;
  /// From failures to the first progress after them, in this set.
  double seconds_lost = 0;
  /// This set's last five, oldest first.
  std::vector<Failure> failures;
  std::optional<Progress> progress;
  std::optional<RestartTimes> last_restart;
  /// The latest, oldest first.
  std::vector<Sample> samples;
  std::optional<CodeState> code;
  /// The step of a save that the stop did not leave time for.
  std::optional<std::int64_t> save_cut_short;
  /// The ranks are gone, and the agent stays until their last snapshot is in storage.
  bool is_flushing = false;
  /// With Outcome::running: a failure was charged, and the next attempt has not begun.
  bool is_backing_off = false;
  /// With Outcome::peer_lost: `lost_node` never reached the coordinator.
  bool never_joined = false;
  /// With Outcome::waiting: `lost_node` has joined, and is preloading or in its health check.
  bool is_preparing = false;
  /// Some pod has passed its health check.
  bool has_passed_check = false;
  /// With Outcome::stopped and in a live report, the end of what this node's ranks wrote. With
  /// Outcome::unhealthy, of what the check wrote, and how it ended.
  std::string last_output;
  /// How many of `restarts` are Roster::operator_charges.
  int operator_charges = 0;
  /// Who answers a live query. The address of a lost pod may have passed to another.
  std::optional<MemberId> member;
  std::optional<Presence> presence;

  bool operator==(const Report&) const = default;
};

/// A termination message holds 4 KiB, and a pod's containers share 12 KiB.
inline constexpr std::size_t kTerminationMessageBytes = 4096;

/// Versioned JSON of at most `max_bytes`. Log tails are shortened to fit, the oldest first. A long
/// one begins with a brief copy, which survives if the kubelet cuts the rest.
std::string encode_report(const Report& report, std::size_t max_bytes);

/// Empty if `text` is not a report. Pods are not trusted: every string and list in the result is
/// bounded, and its text is valid UTF-8 without control characters other than newline and tab.
std::optional<Report> decode_report(std::string_view text);

}  // namespace rankwise::protocol
