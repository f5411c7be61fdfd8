#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/messages.h"

namespace rankwise::agent {

/// Who belongs to the launch, who of them is connected and ready, and when each was last heard.
/// Until there is a roster, agents take node ranks as they join, and give them up as they leave.
class Membership {
 public:
  /// `own` is the agent in this process.
  Membership(int nnodes, std::string launch_name, MemberId own);

  int term() const { return term_; }
  /// Takes a later roster. True if some node rank has a new holder.
  bool follow(const protocol::Roster& roster, Time now);
  /// Those that are connected, and that `roster` leaves out.
  std::vector<MemberId> retired_by(const protocol::Roster& roster) const;

  std::optional<Refusal> objection_to(MemberId member, const Join& join) const;
  void connect(MemberId member, const Join& join, Time now);
  void disconnect(MemberId member);
  /// False if it already was, or is leaving.
  bool make_ready(MemberId member);
  /// It will never be ready again.
  void note_leaving(MemberId member);

  bool is_connected(MemberId member) const;
  /// Every node rank has a member that is ready.
  bool is_complete() const { return ready_seats_ == seats_.size(); }
  /// Empty for a spare.
  std::optional<int> node_rank_of(MemberId member) const { return members_.at(member).node_rank; }
  std::vector<int> missing_node_ranks() const;
  /// Every member's place, in rank order; the rest is copied from `shared`. It must be complete.
  std::vector<std::pair<MemberId, Assignment>> assign(const Assignment& shared) const;

  void heard_from(MemberId member, Time now);
  void acknowledged_by(MemberId member, Time when);
  Time last_heard(MemberId member) const { return members_.at(member).heard_at; }
  /// Counts a ping to each, and returns those that have left `limit` of them unanswered. Pings and
  /// not seconds are counted, so that a pause of this process condemns nobody.
  std::vector<MemberId> count_ping(double limit);
  protocol::Presence presence(Time now) const;

 private:
  struct Member {
    std::optional<int> node_rank;
    Time heard_at, acknowledged_at;
    /// From its latest connection.
    std::optional<Join> join;
    bool is_connected = false;
    bool is_ready = false;
    bool is_leaving = false;
    int unanswered_pings = 0;
  };

  /// The lowest that is free, else the last. Node 0 is never offered while others exist.
  int free_node_rank() const;
  void set_ready(MemberId member, bool is_ready);
  std::map<MemberId, std::optional<int>> node_ranks_in(const protocol::Roster& roster) const;

  std::string launch_name_;
  MemberId own_;
  int term_ = 0;
  std::map<MemberId, Member> members_;
  /// By node rank.
  std::vector<std::optional<MemberId>> seats_;
  std::size_t ready_seats_ = 0;
  bool has_replaced_ = false;
};

}  // namespace rankwise::agent
