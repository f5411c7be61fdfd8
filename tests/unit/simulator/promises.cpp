#include "promises.h"

#include <algorithm>

#include "job/policy/bad_nodes.h"

namespace rankwise::simulator {

using namespace std::chrono_literals;
using job::PodPointer;
using job::Status;
using protocol::Outcome;

bool Promises::require(bool holds, const char* promise) {
  if (!holds && broken_.empty()) broken_ = promise;
  return holds;
}

void Promises::note_success(int set, const agent::Start& start) {
  successes_[{set, start.attempt}].insert(start.assignment.node_rank);
}

std::vector<MemberId> Promises::members_of(int number, const protocol::Roster& roster,
                                           bool with_spares) const {
  std::vector<MemberId> members = with_spares ? roster.spares : std::vector<MemberId>();
  for (int rank = 0; rank < roster.nodes.value_or(set(number).nodes); ++rank)
    members.push_back(roster.member_at(rank));
  return members;
}

// Losses with no cause in the cluster are charged from the fourth.
int Promises::chargeable() const {
  return static_cast<int>(failures_.size()) + std::max(mishaps_ - 3, 0);
}

void Promises::check_status(const Status& before) {
  const Status& now = world_.status();
  if (now == before) return;
  if (now.set) sets_.try_emplace(now.set->number, *now.set);
  check_roster(before);
  check_counts(before);
  check_outcome(before);
}

void Promises::check_roster(const Status& before) {
  const Status& now = world_.status();
  for (const job::MemberLoss& loss : now.losses) {
    retirements_ += static_cast<int>(
        std::ranges::count(before.losses, loss.pod_name, &job::MemberLoss::pod_name) == 0);
  }
  if (!now.set || !now.set->roster || !now.set->is_active()) return;
  const protocol::Roster& roster = *now.set->roster;
  const auto [known, is_new] = rosters_.try_emplace({now.set->number, roster.term}, roster);
  require(known->second == roster, "a term has one roster");
  const std::vector<MemberId> all = members_of(now.set->number, roster, true);
  require(std::set(all.begin(), all.end()).size() == all.size(), "a member has one place");
  require(std::ranges::count(all, roster.coordinator) == 1, "a pod of the roster coordinates");
  require(
      std::ranges::all_of(
          roster.former, [&](MemberId one) { return std::ranges::count(roster.spares, one) == 1; }),
      "a former member is a spare");
  if (!is_new || roster.term == 1) return;
  const protocol::Roster& last = rosters_.at({now.set->number, roster.term - 1});
  const std::vector<MemberId> seated = members_of(now.set->number, roster, false);
  for (int rank = 0; rank < std::min(now.set->size(), last.nodes.value_or(now.set->nodes));
       ++rank) {
    require(last.member_at(rank) == roster.member_at(rank) ||
                std::ranges::count(seated, last.member_at(rank)) == 0,
            "survivors keep their node ranks");
  }
  require(last.nodes == roster.nodes ||
              std::ranges::count(world_.job.spec.elastic->sizes, roster.nodes) == 1,
          "a job changes only to an allowed size");
}

void Promises::check_counts(const Status& before) {
  const Status& now = world_.status();
  require(now.restarts >= before.restarts && now.attempt >= before.attempt &&
              now.disruptions >= before.disruptions,
          "counts never fall");
  require(now.restarts <= world_.job.spec.restart.limit, "restarts stay within the limit");
  require(now.restarts <= chargeable(), "a failure is charged once");
  require(now.disruptions <= std::ssize(sets_) + retirements_,
          "a set or a member is disrupted once");
  require(std::ranges::adjacent_find(now.failures, std::greater_equal(), &job::Failure::attempt) ==
              now.failures.end(),
          "failures are in order, one for each attempt");
  // A pod that crashes just after a rank's failure was charged is a second fault.
  require(now.restarts <= now.attempt + 1 + retirements_, "an attempt is charged once");
}

void Promises::check_outcome(const Status& before) {
  const Status& now = world_.status();
  if (before.is_finished()) {
    require(now.conditions == before.conditions && now.phase == before.phase &&
                now.restarts == before.restarts && now.completion_time == before.completion_time,
            "the outcome is final");
  } else if (now.phase == job::Phase::succeeded && world_.job.spec.has_agent()) {
    require(completed_sets_.contains(now.set->number), "only the agents complete");
  } else if (now.reason() == "RestartLimitExceeded") {
    require(chargeable() > world_.job.spec.restart.limit, "the whole budget is there to be used");
  } else {
    require(now.reason() != "AgentFailed", "agents fail only at the limit");
  }
}

void Promises::check_pods() {
  const Status& status = world_.status();
  require(!world_.job.spec.suspend && !status.is_finished(), "an idle job gets no pods");
  std::set<std::string> names;
  int kept = 0;
  for (const PodPointer& pod : world_.observed.pods) {
    require(names.insert(pod->name).second, "no pod is created twice");
    const bool is_given_up = pod->deletion_time && (pod->terminal || pod->node_name.empty() ||
                                                    world_.now >= *pod->deletion_time + 15s);
    require(pod->set == status.set->number || is_given_up, "a set waits for the one before it");
    kept += static_cast<int>(!pod->deletion_time);
  }
  const job::SetRecord& set = *status.set;
  const auto leaving = std::ranges::count_if(world_.observed.pods, [&](const PodPointer& pod) {
    return job::avoided_node_of(status, pod.get()) != nullptr ||
           (set.roster && std::ranges::count(set.roster->former, pod->member()) > 0);
  });
  require(kept - leaving <= std::max(world_.job.spec.nodes, set.size()) + world_.job.spec.spares ||
              set.kueue,
          "there are never more pods than nodes and spares, beside those that are leaving");
  if (set.kueue && set.roster) check_groups(set);
}

void Promises::check_groups(const job::SetRecord& set) {
  std::map<int, int> room{{-1, set.nodes + set.queued_spares}};
  for (const job::Increment& increment : set.roster->increments) {
    room[increment.number] =
        increment_sizes_.try_emplace({set.number, increment.number}, increment.size).first->second;
  }
  for (const PodPointer& pod : world_.observed.pods) {
    if (pod->set != set.number || pod->terminal || pod->deletion_time) continue;
    require(!room.contains(pod->increment) || room[pod->increment]-- > 0,
            "no group at Kueue has more pods than its size");
  }
}

void Promises::check_coordinator(PodAgent& from, const std::vector<agent::Outgoing>& messages,
                                 const std::list<PodAgent>& agents) {
  std::vector<MemberId> told;
  for (const auto& [to, message] : messages) {
    Coordinated& so_far = coordinated_[&from];
    const auto* finish = std::get_if<agent::Finish>(&message);
    require(!so_far.has_finished || finish != nullptr, "nothing follows the end");
    if (finish != nullptr) check_finish(from, *finish);
    if (std::holds_alternative<agent::Charged>(message)) ++so_far.charges;
    if (const auto* start = std::get_if<agent::Start>(&message)) {
      told.push_back(*to);
      if (std::ssize(told) == start->assignment.nnodes)
        check_start(from, std::exchange(told, {}), *start, agents);
    }
  }
  require(told.empty(), "no attempt starts without every member");
}

void Promises::check_start(PodAgent& from, const std::vector<MemberId>& told,
                           const agent::Start& start, const std::list<PodAgent>& agents) {
  const int term = start.assignment.term;
  Coordinated& so_far = coordinated_[&from];
  so_far.nodes = start.assignment.nnodes;
  require(std::exchange(so_far.attempt, start.attempt) < start.attempt, "attempts count up");
  if (term == 0) {
    require(start.attempt == set(from.set).first_attempt + so_far.charges,
            "without a roster, each restart follows one charge");
  } else {
    const protocol::Roster& roster = rosters_.at({from.set, term});
    require(told == members_of(from.set, roster, false), "no attempt starts without every member");
    require(roster.coordinator == from.options.member,
            "only a term's coordinator starts its attempts");
    require(attempts_.emplace(from.set, term, start.attempt).second,
            "a rank has one holder in an attempt");
  }
  for (const PodAgent& agent : agents) {
    const bool is_told =
        agent.set == from.set &&
        std::ranges::count(told, agent.options.member.value_or(MemberId{agent.options.node_rank})) >
            0;
    const bool has_pod =
        std::ranges::count(world_.observed.pods, agent.options.incarnation, &job::PodView::uid) > 0;
    // A retired coordinator may still speak, to members that have left it.
    const bool is_busy = agent.ranks != nullptr && agent.ranks->start.assignment.term <= term;
    require(!is_told || !has_pod || agent.has_exited || !is_busy,
            "the members' attempts never overlap");
  }
}

bool Promises::has_only_had_node_0(int set) const {
  return std::ranges::all_of(rosters_, [&](const auto& entry) {
    return entry.first.first != set || entry.second.coordinator == MemberId{0};
  });
}

void Promises::check_finish(PodAgent& from, const agent::Finish& finish) {
  const protocol::Report& report = finish.report;
  const job::SetRecord& of = set(from.set);
  Coordinated& so_far = coordinated_[&from];
  so_far.has_finished = true;
  const int charged_here =
      of.restarts_before + so_far.charges + static_cast<int>(report.outcome == Outcome::recreate);
  const int counted = report.restarts - report.operator_charges;
  require(has_only_had_node_0(from.set) ? counted == charged_here : counted >= charged_here,
          "the report counts every charge");
  require((finish.exit_code == 0) == (report.outcome == Outcome::completed),
          "only a completed job exits with 0");
  require(report.outcome != Outcome::failed || report.restarts >= of.restart_limit ||
              report.failures.back().divergence,
          "agents fail only at the limit, or when a divergence recurs");
  if (report.outcome != Outcome::completed) return;
  completed_sets_.insert(from.set);
  require(std::ssize(successes_[{from.set, report.attempt}]) == so_far.nodes,
          "a job completes only when every rank succeeded, undisturbed, in one attempt");
}

}  // namespace rankwise::simulator
