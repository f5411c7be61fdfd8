// Reports arrive late, twice and out of order, so every count takes the highest value seen.
#include <algorithm>
#include <cmath>

#include "base/seconds.h"
#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

// Pods are not trusted, and their numbers must leave room for arithmetic.
constexpr int kMaxCount = 1'000'000'000;
constexpr double kMaxSeconds = 1e9;
constexpr std::int64_t kLatestTime = 7'258'118'400;  // the year 2200

double bounded(double value, double max) {
  return std::isnan(value) ? 0 : std::clamp(value, 0.0, max);
}

Failure to_failure(const Pass& pass, const protocol::Failure& failure) {
  const PodView* pod = pass.pod(failure.node_rank);
  const std::optional<protocol::Divergence>& divergence = failure.divergence;
  return {
      .attempt = std::clamp(failure.attempt, pass.status.set->first_attempt,
                            std::max(pass.status.attempt, pass.status.set->first_attempt)),
      .rank = failure.rank,
      .pod_name = pod != nullptr ? pod->name
                                 : pod_name(pass.job, pass.status.set->number, failure.node_rank),
      .node_name = pod != nullptr ? pod->node_name : "",
      .reason = std::string(name_of(failure.reason)),
      .exit_code = failure.exit_code,
      .log_tail = failure.log_tail,
      .time =
          Timestamp(std::chrono::seconds(std::clamp<std::int64_t>(failure.time, 0, kLatestTime))),
      .step = divergence ? std::optional(divergence->step) : std::nullopt,
      .unsound_from = divergence ? std::optional(divergence->unsound_from) : std::nullopt};
}

Progress to_progress(const protocol::Progress& reported) {
  Progress progress{.step = reported.step,
                    .total_steps = reported.total_steps,
                    .slowest_rank = reported.slowest_rank,
                    .saved_step = reported.safety.saved_step,
                    .safe_step = reported.safety.safe_step,
                    .storage_problem = reported.safety.storage_problem};
  for (const auto& [name, value] : reported.metrics) {
    progress.metrics.emplace(name, strformat("{:.6g}", value));
  }
  if (reported.stalled_since)
    progress.stalled_since =
        Timestamp(std::chrono::seconds(std::min(*reported.stalled_since, kLatestTime)));
  if (reported.seconds_left) {
    progress.seconds_left = std::llround(bounded(*reported.seconds_left, kMaxSeconds));
  }
  if (reported.data_wait_share) {
    progress.data_wait_percent =
        static_cast<int>(std::lround(100 * bounded(*reported.data_wait_share, 1)));
  }
  return progress;
}

void absorb_counts(Status& status, const protocol::Report& report) {
  status.attempt = std::max(status.attempt, std::min(report.attempt, kMaxCount));
  // The agents may not have heard of the operator's latest charges.
  const std::int64_t restarts = std::int64_t{report.restarts} - report.operator_charges +
                                (status.set->roster ? status.set->roster->operator_charges : 0);
  status.restarts = static_cast<int>(std::max<std::int64_t>(
      status.restarts, std::min<std::int64_t>(restarts, status.set->restart_limit)));
  const double lost = status.set->seconds_lost_before + bounded(report.seconds_lost, kMaxSeconds);
  status.seconds_lost = std::max(status.seconds_lost, to_the_millisecond(lost));
}

void absorb_save_cut_short(Pass& pass, const protocol::Report& report) {
  std::optional<SaveCutShort>& known = pass.status.save_cut_short;
  const int attempt = std::clamp(report.attempt, pass.status.set->first_attempt,
                                 std::max(pass.status.attempt, pass.status.set->first_attempt));
  // An attempt stops only once, so any record from it is of this save.
  if (!report.save_cut_short || (known && known->attempt >= attempt)) return;
  known = {attempt, *report.save_cut_short, pass.stamp()};
  pass.warn("SaveCutShort",
            strformat("the pods stopped before the save of step {} was finished, so the job "
                      "resumes from the checkpoint before it; a save needs should_stop(), storage "
                      "that works and a "
                      "terminationGracePeriodSeconds that outlasts it",
                      known->step));
}

void absorb_restart_times(Pass& pass, const protocol::Report& report) {
  constexpr std::size_t kKept = 5;
  std::vector<protocol::RestartTimes>& known = pass.status.restart_seconds;
  const std::optional<protocol::RestartTimes>& times = report.last_restart;
  if (!times || times->attempt > pass.status.attempt) return;
  if (!known.empty() && known.back().attempt >= times->attempt) return;
  if (known.size() >= kKept) known.erase(known.begin());
  known.push_back(*times);
  pass.note("RestartTimed", describe(*times));
}

/// Estimates drift while training stands still, and are no reason for a write.
void absorb_progress(Pass& pass) {
  const protocol::Report* latest = nullptr;
  const auto age = [&](const protocol::Report* report) {
    return std::tuple(report->attempt, report->progress->step, report == pass.live_report());
  };
  for (const protocol::Report* report : pass.reports) {
    if (report->progress && (latest == nullptr || age(latest) < age(report))) latest = report;
  }
  if (latest == nullptr) return;
  Progress progress = to_progress(*latest->progress);
  const std::optional<Progress>& known = pass.status.progress;
  // A new coordinator knows nothing of storage until rank 0 has resumed.
  if (known && !progress.saved_step) progress.saved_step = known->saved_step;
  progress.safe_step = std::max(progress.safe_step, progress.saved_step);
  if (known && known->stalled_since && progress.stalled_since)
    progress.stalled_since = known->stalled_since;
  const auto facts = [](const Progress& of) {
    return std::tie(of.step, of.metrics, of.total_steps, of.saved_step, of.safe_step,
                    of.storage_problem, of.stalled_since);
  };
  if (known && facts(*known) == facts(progress)) return;
  if (!progress.storage_problem.empty() && (!known || known->storage_problem.empty()))
    pass.warn("StorageProblem", "snapshots do not reach storage: " + progress.storage_problem);
  if (progress.stalled_since && (!known || !known->stalled_since))
    pass.warn("Stalled", describe_stall(progress));
  if (const std::string loss = broken_loss(progress);
      !loss.empty() && (!known || broken_loss(*known).empty()))
    pass.warn("LossNotFinite", strformat("{} at step {}", loss, progress.step));
  pass.status.work.merge(latest->progress->work);
  pass.status.progress = std::move(progress);
}

}  // namespace

std::string describe_stall(const Progress& progress) {
  return strformat(
      "no progress since step {} at {}, for many of its usual steps; kubectl rankwise stacks shows "
      "where the ranks stand",
      progress.step, format_timestamp(progress.stalled_since.value()));
}

std::string broken_loss(const Progress& progress) {
  for (const auto& [name, value] : progress.metrics) {
    // A best loss so far begins as infinity.
    const bool is_broken =
        value.ends_with("nan") || (value.ends_with("inf") && name.find("best") == name.npos);
    if (is_broken && protocol::is_loss(name)) return strformat("{} is {}", name, value);
  }
  return "";
}

void absorb_reports(Pass& pass) {
  if (!pass.status.set || pass.set_is(SetState::ended)) return;
  for (const protocol::Report* report : pass.reports) absorb_counts(pass.status, *report);
  for (const protocol::Report* report : pass.reports) {
    absorb_save_cut_short(pass, *report);
    absorb_restart_times(pass, *report);
    for (const protocol::Failure& reported : report->failures) {
      const Failure failure = to_failure(pass, reported);
      if (record_failure(pass.status, failure)) pass.warn("RankFailed", describe(failure));
    }
  }
  absorb_progress(pass);
}

}  // namespace rankwise::job
