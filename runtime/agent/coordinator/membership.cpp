#include "agent/coordinator/membership.h"

#include "agent/launch.h"
#include "base/strformat.h"

namespace rankwise::agent {

Membership::Membership(int nnodes, std::string launch_name)
    : launch_name_(std::move(launch_name)), seats_(nnodes) {}

std::optional<std::string> Membership::objection_to(const Join& join) const {
  if (join.launch_name != launch_name_) {
    return "it has another --rdzv-id or command, so it may be another launch, which needs another "
           "port. Nodes of one launch need the same id, and with no id the same command or "
           "RANKWISE_TOKEN";
  }
  if (join.nnodes != std::ssize(seats_)) {
    return strformat("it expects {} nodes and this agent {}", seats_.size(), join.nnodes);
  }
  const int node_rank = join.node_rank.value_or(free_node_rank());
  if (node_rank < 0 || node_rank >= join.nnodes || join.nproc_per_node < 1 ||
      join.nproc_per_node > kMaxProcessesPerNode) {
    return "the node rank or the number of processes is out of range";
  }
  if (seats_[node_rank]) return strformat("node rank {} is taken", node_rank);
  return std::nullopt;
}

void Membership::admit(MemberId member, const Join& join) {
  const int node_rank = join.node_rank.value_or(free_node_rank());
  seats_.at(node_rank) = member;
  members_[member] = {join, node_rank};
}

void Membership::remove(MemberId member) {
  seats_[node_rank_of(member)].reset();
  members_.erase(member);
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
    if (!seats_[i]) missing.push_back(i);
  }
  return missing;
}

std::vector<std::pair<MemberId, Assignment>> Membership::assign(const Assignment& shared) const {
  std::vector<std::pair<MemberId, Assignment>> places;
  int world_size = 0;
  for (const std::optional<MemberId>& seat : seats_) {
    const Member& member = members_.at(*seat);
    Assignment& place = places.emplace_back(*seat, shared).second;
    place.node_rank = member.node_rank;
    place.first_rank = std::exchange(world_size, world_size + member.join.nproc_per_node);
    // Node 0 did not dial, and learns its own address from a node that did.
    place.master_ip = (member.node_rank == 0 ? members_.at(*seats_.back()) : member).join.master_ip;
  }
  for (auto& [member, place] : places) place.world_size = world_size;
  return places;
}

std::vector<MemberId> Membership::count_ping(double limit) {
  std::vector<MemberId> silent;
  for (auto& [id, member] : members_) {
    // Node 0 is this process.
    if (member.node_rank != 0 && member.unanswered_pings++ >= limit) silent.push_back(id);
  }
  return silent;
}

}  // namespace rankwise::agent
