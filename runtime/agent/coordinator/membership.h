#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/messages.h"

namespace rankwise::agent {

/// Which agents have joined, the node rank of each, and whether they still answer.
class Membership {
 public:
  Membership(int nnodes, std::string launch_name);

  /// Why `join` does not fit this launch, if so.
  std::optional<std::string> objection_to(const Join& join) const;
  void admit(MemberId member, const Join& join);
  void remove(MemberId member);

  bool contains(MemberId member) const { return members_.contains(member); }
  bool is_complete() const { return members_.size() == seats_.size(); }
  int node_rank_of(MemberId member) const { return members_.at(member).node_rank; }
  /// The lowest that is free, else the last. Node 0 is never offered while others exist.
  int free_node_rank() const;
  std::vector<int> missing_node_ranks() const;

  /// Every member's place, in rank order; the rest is copied from `shared`. It must be complete.
  std::vector<std::pair<MemberId, Assignment>> assign(const Assignment& shared) const;

  void heard_from(MemberId member) { members_.at(member).unanswered_pings = 0; }
  /// Counts a ping to each, and returns those that have left `limit` of them unanswered. Pings and
  /// not seconds are counted, so that a pause of this process condemns nobody.
  std::vector<MemberId> count_ping(double limit);

 private:
  struct Member {
    Join join;
    int node_rank = 0;
    int unanswered_pings = 0;
  };

  std::string launch_name_;
  std::map<MemberId, Member> members_;
  /// By node rank.
  std::vector<std::optional<MemberId>> seats_;
};

}  // namespace rankwise::agent
