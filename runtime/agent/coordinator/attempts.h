#pragma once

#include <map>
#include <vector>

#include "agent/messages.h"

namespace rankwise::agent {

/// The present attempt across all members, and how soon the next may follow a failure.
class Attempts {
 public:
  /// `places` is in rank order.
  void begin(const std::vector<std::pair<MemberId, Assignment>>& places, Time now);

  /// Until each member has said that its ranks are gone.
  bool has_ranks() const { return !answered_at_.empty(); }
  bool has_ranks(MemberId member) const { return answered_at_.contains(member); }
  /// True if this member's ranks were the last.
  bool end_ranks_of(MemberId member, std::vector<RankEnd> ranks);
  const std::vector<RankEnd>& ends() const { return ends_; }
  int node_rank_of_rank(int rank) const;
  /// In this attempt, whatever the roster says by now.
  int node_rank_of(MemberId member) const { return node_ranks_.at(member); }
  MemberId member_at(int node_rank) const;

  void heard_from(MemberId member, Time now);
  bool all_have_answered_since(Time time) const;

  /// For an attempt that failed at `step`. It grows while failures come quickly and get no further.
  Seconds delay_after_failure(std::int64_t step, Time now);

 private:
  Time began_at_;
  /// By node rank.
  std::vector<int> first_ranks_;
  std::map<MemberId, int> node_ranks_;
  /// Of the members that still have ranks.
  std::map<MemberId, Time> answered_at_;
  std::vector<RankEnd> ends_;

  int quick_failures_ = 0;
  std::int64_t step_at_last_failure_ = 0;
};

}  // namespace rankwise::agent
