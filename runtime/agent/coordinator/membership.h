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
  /// Takes a later roster. True if the size has changed, or some node rank has a new holder.
  bool follow(const protocol::Roster& roster, Time now);
  /// Those that are connected, and that `roster` leaves out.
  std::vector<MemberId> retired_by(const protocol::Roster& roster) const;

  std::optional<Refusal> objection_to(MemberId member, const Join& join) const;
  void connect(MemberId member, const Join& join, Time now);
  void disconnect(MemberId member);
  /// False if it already was, is leaving, or has passed fewer checks than it was asked for.
  bool make_ready(MemberId member, int checks);
  /// It is not ready until it has passed the Check with the number that this returns.
  int suspect(MemberId member);
  /// Returns how many failures have been its own.
  int count_failure(MemberId member) { return ++members_.at(member).failures; }
  void note_vaults(MemberId member, std::vector<std::string> vaults);
  void note_last_words(MemberId member, std::string words);
  /// It will never be ready again.
  void note_leaving(MemberId member);

  bool is_connected(MemberId member) const;
  /// Every node rank has a member that is ready.
  bool is_complete() const { return ready_seats_ == seats_.size(); }
  /// Some spare that has given up a node rank has yet to say what it holds.
  bool awaits_former_members() const;
  int size() const { return static_cast<int>(seats_.size()); }
  std::optional<MemberId> member_at(int node_rank) const { return seats_.at(node_rank); }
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
    int checks_asked = 0;
    int failures = 0;
    std::vector<std::string> vaults;
    std::string last_words;
  };

  /// The lowest that is free, else the last. Node 0 is never offered while others exist.
  int free_node_rank() const;
  void set_ready(MemberId member, bool is_ready);
  std::map<MemberId, std::optional<int>> node_ranks_in(const protocol::Roster& roster) const;
  std::vector<std::string> vaults_of_spares() const;

  int first_size_;
  std::string launch_name_;
  MemberId own_;
  int term_ = 0;
  std::map<MemberId, Member> members_;
  /// By node rank.
  std::vector<std::optional<MemberId>> seats_;
  std::size_t ready_seats_ = 0;
  std::vector<MemberId> former_;
  bool has_replaced_ = false;
};

}  // namespace rankwise::agent
