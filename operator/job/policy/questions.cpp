// A job at peace costs one question to its coordinator now and then. Others are asked only when the
// coordinator misses them or is itself missing, which is also how they get the roster.
#include <algorithm>
#include <set>

#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

bool can_be_asked(const PodView* pod) {
  return pod != nullptr && pod->started && !pod->exit && !pod->ip.empty();
}

std::set<MemberId> members_in_doubt(const Pass& pass, MemberId coordinator) {
  const protocol::Report* live = pass.live_report();
  const bool has_been_asked = pass.contact(coordinator) != nullptr;
  const bool knows_all = live != nullptr && live->presence && !live->presence->misses_more;
  std::set<MemberId> doubted;
  for (const auto& [member, pod] : pass.members) {
    const bool is_troubled = pod && (pod->is_going() || pod->node_is_lost);
    // Until a new coordinator answers, what is known of the others is kept.
    if (is_troubled || (has_been_asked ? !knows_all : pass.contact(member) != nullptr))
      doubted.insert(member);
  }
  for (std::size_t i = 0; knows_all && i < live->presence->absent.size(); ++i)
    doubted.insert(live->presence->absent[i].member);
  return doubted;
}

}  // namespace

Questions plan_questions(Pass& pass) {
  if (!pass.set_is_active() || !pass.job.spec.has_agent()) return {};
  const RosterRecord* roster = pass.roster();
  const MemberId id = roster != nullptr ? roster->coordinator : MemberId{0};
  const PodView* coordinator = pass.pod(id);
  if (!can_be_asked(coordinator)) {
    // An elastic job may start without it, once the operator knows that it can reach the others.
    const auto other = std::ranges::find_if(
        pass.pods, [](const PodPointer& pod) { return can_be_asked(pod.get()); });
    const bool needs_route =
        pass.elastic() != nullptr && !roster->is_taken && other != pass.pods.end();
    return needs_route ? Questions{.pods = {*other}} : Questions();
  }
  Questions questions{.pods = {pass.members.at(id)}};
  // Until then a deleted pod is made again under its name, and two agents could be one member.
  if (roster == nullptr || pass.set_is(SetState::creating)) return questions;
  questions.handover = {*roster, coordinator->ip, member_port(pass.job, id),
                        static_cast<double>(pass.job.spec.restart.silence.count()),
                        pass.job.spec.restart.hang_timeout_seconds.value_or(0)};
  questions.handover->seconds_lost =
      pass.status.seconds_lost - pass.status.set->seconds_lost_before;
  if (code_is_new(pass.status))
    questions.handover->push_wait_seconds = static_cast<int>(pass.job.spec.push_wait.count());
  if (!roster->is_taken) return questions;

  const std::set<MemberId> doubted = members_in_doubt(pass, id);
  for (const MemberId member : doubted) {
    const PodView* pod = pass.pod(member);
    if (member != id && pod != nullptr && !pod->ip.empty() && !pod->exit)
      questions.pods.push_back(pass.members.at(member));
  }
  questions.is_urgent = roster->waiting_since || doubted.contains(id) ||
                        questions.pods.size() > 1 || code_is_new(pass.status);
  return questions;
}

}  // namespace rankwise::job
