#include "agent/coordinator/progress.h"

#include <algorithm>

#include "agent/launch.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kRateSamples = 60;
constexpr int kLagSamples = 20;
constexpr double kNotableLagSteps = 0.2;
constexpr double kNotableWaitShare = 0.05;

/// The rank with the highest value, if that exceeds the median by `margin`.
std::optional<int> outlier(const std::map<int, double>& by_rank, double margin) {
  if (by_rank.empty()) return std::nullopt;
  std::vector<std::pair<double, int>> sorted;
  sorted.reserve(by_rank.size());
  for (const auto& [rank, value] : by_rank) sorted.emplace_back(value, rank);
  std::ranges::sort(sorted);
  const double median = sorted[(sorted.size() - 1) / 2].first;
  return sorted.back().first >= median + margin ? std::optional(sorted.back().second)
                                                : std::nullopt;
}

}  // namespace

void ProgressTracker::attempt_started(Time now) {
  started_at_ = now;
  pulses_.clear();
  recent_steps_.clear();
  lags_.clear();
  lag_samples_ = 0;
  awaits_first_progress_ = failed_at_.has_value();
  if (failed_at_) seconds_lost_ += std::max(0.0, seconds_between(*failed_at_, now));
  failed_at_.reset();
}

void ProgressTracker::attempt_failed(Time since) {
  keep_earliest(failed_at_, std::max(since, started_at_));
}

void ProgressTracker::record(int node_rank, Pulse pulse) {
  std::erase_if(pulse.ranks,
                [](const RankPulse& one) { return one.rank < 0 || one.rank >= kMaxRanks; });
  job_beats_ = job_beats_ || pulse.first_beat;
  pulses_[node_rank] = std::move(pulse);
}

Time ProgressTracker::last_progress() const {
  std::optional<Time> latest = started_at_, first_beat, output;
  for (const auto& [node, pulse] : pulses_) {
    keep_latest(latest, std::max(pulse.started, pulse.last_beat));
    keep_latest(first_beat, pulse.first_beat);
    keep_latest(output, pulse.last_output);
  }
  return first_beat ? *latest : *std::max(latest, output);
}

Milestones ProgressTracker::milestones() const {
  Milestones reached;
  for (const auto& [node, pulse] : pulses_) reached.merge(pulse.milestones);
  return reached;
}

void ProgressTracker::sample() {
  count_time_lost();
  const Pulse* lead = nullptr;
  std::map<int, double> wait_shares;
  for (const auto& [node, pulse] : pulses_) {
    if (pulse.progress && (lead == nullptr || says_more(*pulse.progress, lead->progress))) {
      lead = &pulse;
    }
    for (const RankPulse& rank : pulse.ranks) {
      if (rank.data_wait_share) wait_shares[rank.rank] = std::clamp(*rank.data_wait_share, 0., 1.);
    }
  }
  if (lead == nullptr) return;
  protocol::Safety safety = progress_ ? progress_->safety : protocol::Safety();
  // Rank 0 knows, once it has resumed or saved.
  if (const auto first = pulses_.find(0); first != pulses_.end() && first->second.progress) {
    const protocol::Safety& told = first->second.progress->safety;
    if (told.saved_step) safety.saved_step = told.saved_step;
    safety.safe_step = std::max(told.safe_step, safety.saved_step);
    safety.storage_problem = told.storage_problem;
  }
  progress_ = lead->progress;
  progress_->safety = std::move(safety);
  progress_->seconds_left = seconds_left(*progress_, lead->last_beat.value_or(started_at_));
  progress_->slowest_rank = slowest_rank(wait_shares);
  if (wait_shares.empty()) return;
  double sum = 0;
  for (const auto& [rank, share] : wait_shares) sum += share;
  progress_->data_wait_share = sum / static_cast<double>(wait_shares.size());
}

void ProgressTracker::count_time_lost() {
  if (!awaits_first_progress_) return;
  std::optional<Time> first;
  for (const auto& [node, pulse] : pulses_) {
    keep_earliest(first, job_beats_ ? pulse.first_beat : pulse.first_output);
  }
  if (!first) return;
  seconds_lost_ += std::max(0.0, seconds_between(started_at_, *first));
  awaits_first_progress_ = false;
}

std::optional<double> ProgressTracker::seconds_left(const protocol::Progress& progress,
                                                    Time reported_at) {
  if (!recent_steps_.empty() && progress.step < recent_steps_.back().second) recent_steps_.clear();
  if (recent_steps_.empty() || progress.step > recent_steps_.back().second) {
    recent_steps_.emplace_back(reported_at, progress.step);
  }
  if (recent_steps_.size() > kRateSamples) recent_steps_.pop_front();
  if (!progress.total_steps) return std::nullopt;
  if (progress.step >= *progress.total_steps) return 0;
  if (recent_steps_.size() < 2) return std::nullopt;
  return seconds_per_step() * static_cast<double>(*progress.total_steps - progress.step);
}

double ProgressTracker::seconds_per_step() const {
  if (recent_steps_.size() < 2) return 0;
  const auto& [first_time, first_step] = recent_steps_.front();
  const auto& [last_time, last_step] = recent_steps_.back();
  return std::max(0.0, seconds_between(first_time, last_time)) /
         static_cast<double>(last_step - first_step);
}

// Collectives make every rank's steps equally long. What gives a straggler away is that it is
// often found a step behind, or that it waits longest for data.
std::optional<int> ProgressTracker::slowest_rank(const std::map<int, double>& wait_shares) {
  std::map<int, double> steps;
  double leader = 0;
  for (const auto& [node, pulse] : pulses_) {
    for (const RankPulse& rank : pulse.ranks) {
      if (!rank.step) continue;
      steps[rank.rank] = static_cast<double>(*rank.step);
      leader = std::max(leader, steps[rank.rank]);
    }
  }
  lag_samples_ = std::min(lag_samples_ + 1, kLagSamples);
  for (const auto& [rank, step] : steps)
    lags_[rank] += (leader - step - lags_[rank]) / lag_samples_;
  const std::optional<int> behind = outlier(lags_, kNotableLagSteps);
  return behind ? behind : outlier(wait_shares, kNotableWaitShare);
}

}  // namespace rankwise::agent
