#include "agent/coordinator/attempts.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rankwise::agent {

void Attempts::begin(const std::vector<std::pair<MemberId, Assignment>>& places, Time now) {
  began_at_ = now;
  first_ranks_.clear();
  node_ranks_.clear();
  answered_at_.clear();
  ends_.clear();
  for (const auto& [member, place] : places) {
    first_ranks_.push_back(place.first_rank);
    node_ranks_[member] = place.node_rank;
    answered_at_[member] = now;
  }
}

bool Attempts::end_ranks_of(MemberId member, std::vector<RankEnd> ranks) {
  if (answered_at_.erase(member) == 0) return false;
  std::ranges::move(ranks, std::back_inserter(ends_));
  return !has_ranks();
}

int Attempts::node_rank_of_rank(int rank) const {
  return static_cast<int>(std::ranges::upper_bound(first_ranks_, rank) - first_ranks_.begin()) - 1;
}

MemberId Attempts::member_at(int node_rank) const {
  return std::ranges::find_if(node_ranks_,
                              [&](const auto& entry) { return entry.second == node_rank; })
      ->first;
}

void Attempts::heard_from(MemberId member, Time now) {
  if (has_ranks(member)) answered_at_[member] = now;
}

bool Attempts::all_have_answered_since(Time time) const {
  return std::ranges::all_of(answered_at_, [&](const auto& entry) { return entry.second >= time; });
}

Seconds Attempts::delay_after_failure(std::int64_t step, Time now) {
  constexpr Seconds kHealthyAttempt{30};
  const bool got_further = step > std::exchange(step_at_last_failure_, step);
  if (got_further || now - began_at_ >= kHealthyAttempt) quick_failures_ = 0;
  const int earlier = quick_failures_++;
  return Seconds(earlier == 0 ? 0 : std::ldexp(0.25, std::min(earlier, 30)));
}

}  // namespace rankwise::agent
