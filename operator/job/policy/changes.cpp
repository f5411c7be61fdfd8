// Changes that nothing forces yet. They wait until the job trains and the pods that they need are
// ready, and the coordinator then lets the ranks finish their step.
#include <algorithm>

#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

bool is_at_peace(Pass& pass) {
  const RosterRecord* roster = pass.roster();
  if (roster == nullptr || roster->waiting_since || !pass.job.problems.empty()) return false;
  const protocol::Report* live = pass.report_of_this_term();
  return live != nullptr && live->outcome == protocol::Outcome::running &&
         std::ranges::all_of(pass.pods, [](const PodPointer& pod) {
           return pod && pod->started && !pod->is_going();
         });
}

/// One pause can then serve them all.
bool more_will_soon_be_ready(Pass& pass) {
  const std::chrono::seconds patience = pass.job.spec.elastic.value_or(Elasticity()).wait;
  return std::ranges::any_of(pass.roster()->spares, [&](MemberId spare) {
    const PodView* pod = pass.pod(spare);
    return pod != nullptr && pod->scheduled_time && is_wanted(pass, spare) &&
           !is_ready(pass, spare) && !pass.has_come(*pod->scheduled_time + patience);
  });
}

/// The most pressed first.
std::vector<int> ranks_that_should_move(const Pass& pass) {
  std::vector<int> ranks;
  for (int rank = 0; rank < pass.status.set->size(); ++rank) {
    if (!is_wanted(pass, pass.status.set->member_at(rank))) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [&](int rank) {
    const AvoidedNode* node = avoided_node_of(pass.status, pass.pod(rank));
    return std::pair(
        node != nullptr ? node->leave_time.value_or(Timestamp::max()) : Timestamp::min(), rank);
  });
  return ranks;
}

void leave(Pass& pass, int node_rank) {
  if (const AvoidedNode* node = avoided_node_of(pass.status, pass.pod(node_rank))) {
    const Loss loss = loss_by_leaving(pass, *pass.pod(node_rank), *node);
    record_loss(pass, node_rank, loss, pay_for(pass, loss).value());
  }
  vacate_seat(pass, node_rank);
}

void switch_to_successors(Pass& pass) {
  const std::vector<int> ranks = ranks_that_should_move(pass);
  if (ranks.empty()) return;
  const auto is_due = [&](int rank) { return must_leave(pass, pass.pod(rank)); };
  const auto ready = std::ranges::count_if(pass.roster()->spares,
                                           [&](MemberId spare) { return is_ready(pass, spare); });
  if (ready < std::ssize(ranks) && !is_due(ranks.front()) && more_will_soon_be_ready(pass)) return;
  for (const int rank : ranks) {
    const std::optional<MemberId> spare = choose_spare(pass, rank);
    if (!spare || !is_ready(pass, *spare)) continue;
    leave(pass, rank);
    fill_seat(pass, rank, spare);
  }
  pass.select_set();
}

void follow_size(Pass& pass) {
  const int size = pass.status.set->size();
  const int ready = static_cast<int>(ready_spares(pass).size());
  const std::vector<int> movers = ranks_that_should_move(pass);
  const int surplus = std::max(size - pass.job.spec.nodes, 0);
  const bool has_all = size - std::ssize(movers) + ready >= pass.job.spec.nodes;
  const bool holds_back = !has_all && ready > 0 && more_will_soon_be_ready(pass);
  std::set<int> open;
  for (const int rank : movers) {
    const bool is_due =
        avoided_node_of(pass.status, pass.pod(rank)) == nullptr || must_leave(pass, pass.pod(rank));
    if (is_due || std::ssize(open) < surplus + (holds_back ? 0 : ready)) open.insert(rank);
  }
  const std::optional<Timestamp>& grow_after = pass.roster()->grow_after;
  const bool may_grow = ready > 0 && !holds_back && (!grow_after || pass.has_come(*grow_after));
  const std::optional<int> next =
      feasible_size(pass, open, std::min(may_grow ? size + ready : size, pass.job.spec.nodes));
  if (!next || (next == size && open.empty())) return;
  for (const int rank : open) leave(pass, rank);
  resize(pass, open, *next);
}

}  // namespace

void change_members(Pass& pass) {
  if (pass.elastic() == nullptr && pass.status.avoided_nodes.empty()) return;
  if (is_at_peace(pass)) pass.elastic() != nullptr ? follow_size(pass) : switch_to_successors(pass);
}

}  // namespace rankwise::job
