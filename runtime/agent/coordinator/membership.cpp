#include "agent/coordinator/membership.h"

#include <cmath>

#include "agent/absence.h"
#include "agent/launch.h"
#include "base/strformat.h"

namespace rankwise::agent {

Membership::Membership(int nnodes, std::string launch_name, MemberId own)
    : first_size_(nnodes), launch_name_(std::move(launch_name)), own_(own), seats_(nnodes) {}

std::map<MemberId, std::optional<int>> Membership::node_ranks_in(
    const protocol::Roster& roster) const {
  std::map<MemberId, std::optional<int>> node_ranks;
  for (const MemberId spare : roster.spares) node_ranks[spare];
  for (int i = 0; i < roster.nodes.value_or(first_size_); ++i) node_ranks[roster.member_at(i)] = i;
  return node_ranks;
}

std::vector<MemberId> Membership::retired_by(const protocol::Roster& roster) const {
  const auto listed = node_ranks_in(roster);
  std::vector<MemberId> retired;
  for (const auto& [id, member] : members_) {
    if (member.is_connected && !listed.contains(id)) retired.push_back(id);
  }
  return retired;
}

bool Membership::follow(const protocol::Roster& roster, Time now) {
  const auto listed = node_ranks_in(roster);
  std::erase_if(members_, [&](const auto& entry) { return !listed.contains(entry.first); });
  bool has_changed = size() != roster.nodes.value_or(first_size_);
  seats_.resize(roster.nodes.value_or(first_size_));
  ready_seats_ = 0;
  for (const auto& [id, node_rank] : listed) {
    Member& member = members_.try_emplace(id, Member{{}, now, now}).first->second;
    member.node_rank = node_rank;
    if (!node_rank) continue;
    has_changed |= std::exchange(seats_[*node_rank], id).value_or(MemberId{*node_rank}) != id;
    ready_seats_ += static_cast<std::size_t>(member.is_ready);
  }
  term_ = roster.term;
  former_ = roster.former;
  has_replaced_ = !roster.replaced.empty() || roster.nodes;
  return has_changed;
}

std::optional<Refusal> Membership::objection_to(MemberId member, const Join& join) const {
  if (join.launch_name != launch_name_) {
    return Refusal{
        "it has another --rdzv-id or command, so it may be another launch, which needs another "
        "port. Nodes of one launch need the same id, and with no id the same command or "
        "RANKWISE_TOKEN"};
  }
  if (join.nnodes != first_size_) {
    return Refusal{strformat("it expects {} nodes and this agent {}", first_size_, join.nnodes)};
  }
  const int node_rank = join.node_rank.value_or(term_ == 0 ? free_node_rank() : 0);
  if (node_rank < 0 || node_rank >= join.nnodes || join.nproc_per_node < 1 ||
      join.nproc_per_node > kMaxProcessesPerNode) {
    return Refusal{"the node rank or the number of processes is out of range"};
  }
  if (join.term > term_) return Refusal{.reason = "it has an earlier roster", .is_behind = true};
  if (term_ == 0) {
    if (!seats_[node_rank] && !members_.contains(member)) return std::nullopt;
    return Refusal{strformat("node rank {} is taken", node_rank)};
  }
  const auto known = members_.find(member);
  if (known == members_.end()) return Refusal{strformat("it is no member in term {}", term_)};
  if (known->second.is_connected && known->second.join->incarnation != join.incarnation) {
    return Refusal{"another agent is this member"};
  }
  return std::nullopt;
}

void Membership::connect(MemberId id, const Join& join, Time now) {
  Member& member = members_[id];
  if (term_ == 0) {
    member.node_rank = join.node_rank.value_or(free_node_rank());
    seats_.at(*member.node_rank) = id;
  }
  member.join = join;
  member.is_connected = true;
  member.checks_asked = 0;
  member.vaults.clear();
  heard_from(id, now);
  set_ready(id, !join.says_when_ready);
}

void Membership::disconnect(MemberId member) {
  set_ready(member, false);
  members_.at(member).is_connected = false;
  if (term_ > 0) return;
  seats_[*node_rank_of(member)].reset();
  members_.erase(member);
}

bool Membership::make_ready(MemberId id, int checks) {
  const Member& member = members_.at(id);
  if (member.is_ready || member.is_leaving || checks < member.checks_asked) return false;
  set_ready(id, true);
  return true;
}

int Membership::suspect(MemberId member) {
  set_ready(member, false);
  return ++members_.at(member).checks_asked;
}

void Membership::note_vaults(MemberId member, std::vector<std::string> vaults) {
  members_.at(member).vaults = std::move(vaults);
}

void Membership::note_last_words(MemberId member, std::string words) {
  members_.at(member).last_words = std::move(words);
}

bool Membership::awaits_former_members() const {
  return std::ranges::any_of(former_, [&](MemberId id) {
    const auto found = members_.find(id);
    return found != members_.end() && !found->second.is_ready && !found->second.is_leaving;
  });
}

std::vector<std::string> Membership::vaults_of_spares() const {
  constexpr std::size_t kFitsAVariable = 120 << 10;
  std::vector<std::string> vaults;
  std::size_t bytes = 0;
  for (const auto& [id, member] : members_) {
    if (member.node_rank || !member.is_connected) continue;
    for (const std::string& vault : member.vaults) {
      // The vault of a lone node knows no address but loopback.
      std::string line = member.join->own_ip + " " + vault;
      bytes += line.size() + 1;
      if (bytes <= kFitsAVariable) vaults.push_back(std::move(line));
    }
  }
  return vaults;
}

void Membership::note_leaving(MemberId member) {
  set_ready(member, false);
  members_.at(member).is_leaving = true;
}

void Membership::set_ready(MemberId id, bool is_ready) {
  Member& member = members_.at(id);
  if (std::exchange(member.is_ready, is_ready) == is_ready || !member.node_rank) return;
  is_ready ? ++ready_seats_ : --ready_seats_;
}

bool Membership::is_connected(MemberId member) const {
  const auto found = members_.find(member);
  return found != members_.end() && found->second.is_connected;
}

int Membership::free_node_rank() const {
  const int last = static_cast<int>(seats_.size()) - 1;
  int node_rank = std::min(1, last);
  while (node_rank < last && seats_[node_rank]) ++node_rank;
  return node_rank;
}

std::vector<int> Membership::missing_node_ranks() const {
  std::vector<int> missing;
  for (int i = 0; i < std::ssize(seats_); ++i) {
    if (!seats_[i] || !members_.at(*seats_[i]).is_ready) missing.push_back(i);
  }
  return missing;
}

std::vector<std::pair<MemberId, Assignment>> Membership::assign(const Assignment& shared) const {
  const auto join_at = [&](const std::optional<MemberId>& seat) -> const Join& {
    return *members_.at(*seat).join;
  };
  std::vector<std::pair<MemberId, Assignment>> places;
  int world_size = 0;
  for (const std::optional<MemberId>& seat : seats_) {
    Assignment& place = places.emplace_back(*seat, shared).second;
    place.node_rank = *node_rank_of(*seat);
    place.first_rank = std::exchange(world_size, world_size + join_at(seat).nproc_per_node);
    // The coordinator did not dial, and learns its own address from a node that did.
    place.master_ip = seats_[0] != own_ ? join_at(seats_[0]).own_ip
                                        : join_at(seat == own_ ? seats_.back() : seat).master_ip;
    place.nnodes = size();
    place.term = term_;
    place.follows_a_loss = has_replaced_;
    place.master_has_moved = term_ > 0 && seats_[0] != MemberId{0};
  }
  for (auto& [member, place] : places) place.world_size = world_size;
  places.front().second.former_vaults = vaults_of_spares();
  return places;
}

void Membership::heard_from(MemberId id, Time now) {
  Member& member = members_.at(id);
  member.unanswered_pings = 0;
  member.heard_at = member.acknowledged_at = now;
}

void Membership::acknowledged_by(MemberId member, Time when) {
  members_.at(member).acknowledged_at = when;
}

std::vector<MemberId> Membership::count_ping(double limit) {
  std::vector<MemberId> silent;
  for (auto& [id, member] : members_) {
    if (member.is_connected && id != own_ && member.unanswered_pings++ >= limit)
      silent.push_back(id);
  }
  return silent;
}

protocol::Presence Membership::presence(Time now) const {
  protocol::Presence presence{.term = term_};
  for (const auto& [id, member] : members_) {
    presence.spares_hold_snapshots |=
        !member.node_rank && member.is_connected && !member.vaults.empty();
    if (member.is_connected && now - member.heard_at < kOverdue) {
      if (member.is_ready && !member.node_rank) presence.ready_spares.push_back(id);
    } else if (presence.absent.size() < protocol::kMaxAbsences) {
      presence.absent.push_back(
          absence_of(id, member.heard_at, member.acknowledged_at, member.join.has_value(), now));
      if (presence.absent.size() <= protocol::kMaxQuotedAbsences)
        presence.absent.back().last_output = member.last_words;
    } else {
      presence.misses_more = true;
    }
  }
  return presence;
}

}  // namespace rankwise::agent
