#include "agent/coordinator/stragglers.h"

#include <algorithm>

namespace rankwise::agent {
namespace {

constexpr int kAveragedSamples = 20;
constexpr int kLeastWaitSamples = 3;
constexpr double kNotablePeerWaitShare = 0.1;
constexpr double kNotableLagSteps = 0.2;
constexpr double kNotableDataWaitShare = 0.05;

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

std::optional<int> most_starved(const std::map<int, Pulse>& pulses) {
  std::map<int, double> shares;
  for (const auto& [node, pulse] : pulses) {
    for (const RankPulse& rank : pulse.ranks) {
      if (rank.data_wait_share) shares[rank.rank] = std::clamp(*rank.data_wait_share, 0., 1.);
    }
  }
  return outlier(shares, kNotableDataWaitShare);
}

}  // namespace

void Stragglers::Average::add(double sample) {
  count = std::min(count + 1, kAveragedSamples);
  value += (sample - value) / count;
}

std::optional<int> Stragglers::sample(const std::map<int, Pulse>& pulses) {
  for (const std::optional<int> rank : {least_waiting(pulses), trailing(pulses)}) {
    if (rank) return rank;
  }
  return most_starved(pulses);
}

std::optional<int> Stragglers::least_waiting(const std::map<int, Pulse>& pulses) {
  std::map<int, double> busy_shares;
  for (const auto& [node, pulse] : pulses) {
    for (const RankPulse& rank : pulse.ranks) {
      if (!rank.seconds_waited_for_peers || !pulse.last_beat) continue;
      const double seconds = *rank.seconds_waited_for_peers;
      Waits& waits = waits_.try_emplace(rank.rank, Waits{*pulse.last_beat, seconds}).first->second;
      // A pulse may tell of the same beat again, a little later for its time on the way.
      if (const double elapsed = seconds_between(waits.until, *pulse.last_beat);
          elapsed >= 0.25 && seconds >= waits.seconds) {
        waits.share.add(std::min((seconds - waits.seconds) / elapsed, 1.0));
        waits.until = *pulse.last_beat;
        waits.seconds = seconds;
      }
      if (waits.share.count >= kLeastWaitSamples) busy_shares[rank.rank] = 1 - waits.share.value;
    }
  }
  return outlier(busy_shares, kNotablePeerWaitShare);
}

std::optional<int> Stragglers::trailing(const std::map<int, Pulse>& pulses) {
  std::map<int, double> steps;
  double leader = 0;
  for (const auto& [node, pulse] : pulses) {
    for (const RankPulse& rank : pulse.ranks) {
      if (!rank.step) continue;
      steps[rank.rank] = static_cast<double>(*rank.step);
      leader = std::max(leader, steps[rank.rank]);
    }
  }
  std::map<int, double> lags;
  for (const auto& [rank, step] : steps) {
    lags_[rank].add(leader - step);
    lags[rank] = lags_[rank].value;
  }
  return outlier(lags, kNotableLagSteps);
}

}  // namespace rankwise::agent
