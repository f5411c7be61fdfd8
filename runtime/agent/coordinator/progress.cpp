#include "agent/coordinator/progress.h"

#include <algorithm>
#include <cmath>

#include "agent/launch.h"
#include "base/seconds.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kRateSamples = 60;
constexpr double kStalledSteps = 20;
constexpr double kShortestStallSeconds = 15;

/// The one named "loss", or else the first with that in its name.
std::optional<double> loss_of(const std::map<std::string, double>& metrics) {
  auto found = metrics.find("loss");
  if (found == metrics.end())
    found = std::ranges::find_if(metrics, [](auto& one) { return protocol::is_loss(one.first); });
  return found == metrics.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

void ProgressTracker::attempt_started(int attempt, Time now) {
  attempt_ = attempt;
  started_at_ = now;
  add_sample({}, now);
  pulses_.clear();
  recent_steps_.clear();
  stragglers_ = {};
  quiet_seconds_ = 0;
  if (progress_) progress_->stalled_since.reset();
  awaits_first_progress_ = failed_at_.has_value();
  if (failed_at_) seconds_lost_ += std::max(0.0, seconds_between(*failed_at_, now));
  failed_at_.reset();
  lost_until_.reset();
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

void ProgressTracker::sample(Time now) {
  count_time_lost();
  const Pulse* lead = nullptr;
  double wait_shares = 0, loaders = 0;
  for (const auto& [node, pulse] : pulses_) {
    if (pulse.progress && (lead == nullptr || says_more(*pulse.progress, lead->progress))) {
      lead = &pulse;
    }
    for (const RankPulse& rank : pulse.ranks) {
      if (!rank.data_wait_share) continue;
      wait_shares += std::clamp(*rank.data_wait_share, 0., 1.);
      ++loaders;
    }
  }
  if (lead == nullptr) {
    if (progress_) progress_->stalled_since = stalled_since(now);
    return;
  }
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
  // The lead counts from its own first batch, which in a new pod comes later than the others'.
  if (lost_until_ && lead->first_beat)
    progress_->work.add_warm_up(std::max(0.0, seconds_between(*lost_until_, *lead->first_beat)));
  note_step(*progress_, lead->last_beat.value_or(started_at_));
  progress_->seconds_left = seconds_left(*progress_);
  progress_->slowest_rank = stragglers_.sample(pulses_);
  progress_->stalled_since = stalled_since(now);
  if (loaders > 0) progress_->data_wait_share = wait_shares / loaders;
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
  lost_until_ = first;
}

std::optional<double> ProgressTracker::seconds_left(const protocol::Progress& progress) const {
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

void ProgressTracker::add_sample(protocol::Sample sample, Time at) {
  sample.time = to_the_millisecond((Seconds(at.time_since_epoch()) + wall_offset_).count());
  sample.attempt = attempt_;
  if (samples_.size() == protocol::kMaxReportedSamples) samples_.erase(samples_.begin());
  samples_.push_back(sample);
}

void ProgressTracker::note_step(const protocol::Progress& progress, Time reported_at) {
  if (!recent_steps_.empty() && progress.step == recent_steps_.back().second) return;
  if (!recent_steps_.empty() && progress.step < recent_steps_.back().second) recent_steps_.clear();
  protocol::Sample sample{.step = progress.step, .loss = loss_of(progress.metrics)};
  if (!recent_steps_.empty()) {
    const auto& [time, step] = recent_steps_.back();
    const double pace =
        seconds_between(time, reported_at) / static_cast<double>(progress.step - step);
    sample.seconds_per_step = std::round(1e6 * std::max(pace, 0.0)) / 1e6;
  }
  add_sample(sample, reported_at);
  recent_steps_.emplace_back(reported_at, progress.step);
  if (recent_steps_.size() == 2)
    longest_start_ = std::max(longest_start_, seconds_between(started_at_, reported_at));
  if (recent_steps_.size() >= 2) usual_step_ = seconds_per_step();
  if (recent_steps_.size() > kRateSamples) recent_steps_.pop_front();
}

// A pause from which the job has recovered, such as an evaluation, is no news the next time.
std::optional<std::int64_t> ProgressTracker::stalled_since(Time now) {
  const Time last = last_progress();
  const double quiet = seconds_between(last, now);
  if (quiet < quiet_seconds_ && quiet < kShortestStallSeconds)
    longest_pause_ = std::max(longest_pause_, quiet_seconds_);
  const bool is_starting = recent_steps_.size() < 2;
  quiet_seconds_ = is_starting ? 0 : quiet;
  const double known_pause = std::max(longest_pause_, is_starting ? longest_start_ : 0);
  if (!usual_step_ ||
      quiet < std::max({kStalledSteps * *usual_step_, kShortestStallSeconds, 2 * known_pause}))
    return std::nullopt;
  return std::llround((Seconds(last.time_since_epoch()) + wall_offset_).count());
}

}  // namespace rankwise::agent
