#include "simulation.h"

#include <algorithm>
#include <csignal>

namespace rankwise::simulator {

using namespace std::chrono_literals;
using job::PodPointer;
using job::PodView;
using Answer = job::Contact::Answer;

Simulation::Simulation(job::Job job, unsigned seed) : world(std::move(job)), next_question_(now) {
  dice = Dice(seed);
  world.pod_grace_seconds = 30;
  world.give_notice("", std::nullopt);
}

PodAgent* Simulation::agent_of(const PodView& pod) {
  const auto found = agents_by_uid_.find(pod.uid);
  return found == agents_by_uid_.end() || found->second->has_exited ? nullptr : found->second;
}

PodAgent* Simulation::find(int set, const std::string& host) {
  for (PodAgent& agent : agents) {
    if (agent.set == set && !agent.has_exited && agent.ip == (host.empty() ? "10.0.0.1" : host))
      return &agent;
  }
  return nullptr;
}

void Simulation::overhear(PodAgent& from, const std::vector<agent::Outgoing>& messages) {
  for (const agent::Outgoing& outgoing : messages)
    effort.messages += outgoing.member ? 1 : world.observed.pods.size();
  promises.check_coordinator(from, messages, agents);
}

void Simulation::elapse(std::chrono::milliseconds duration) {
  const Time end = now + duration;
  const job::Time wall_end = world.now + duration;
  int turns = 0;
  for (Deadline next = now; next <= end && promises.require(++turns < 100'000, "time passes");) {
    now = std::max(now, next);
    world.now = wall_end - std::chrono::ceil<std::chrono::milliseconds>(end - now);
    next = kNoDeadline;
    for (PodAgent& agent : agents) next = std::min(next, agent.run());
    bool has_news = follow_agents();
    if (now >= next_question_) {
      if (has_quick_kubelets) run_kubelets();
      has_news = ask_agents() || has_news || has_quick_kubelets ||
                 world.last.look_again.value_or(job::Time::max()) <= world.now;
      next_question_ = now + (world.last.questions.is_urgent ? 500ms : 2s);
    }
    if (has_news && is_attentive) pass();
    if (has_news) next = now;
    for (const PodAgent& agent : agents) next = std::min(next, agent.next_arrival());
    next = std::min(next, next_question_);
  }
  now = end;
  world.now = wall_end;
}

bool Simulation::follow_agents() {
  for (const PodPointer& pod : world.observed.pods) {
    PodAgent* agent = agent_of(*pod);
    if (agent == nullptr) continue;
    std::optional<Time> silent_since = agent->down_since;
    agent::keep_earliest(silent_since, agent->cut_off_since);
    if (const bool is_lost = silent_since && now - *silent_since >= 50s;
        is_lost != pod->node_is_lost) {
      world.change(*pod, [&](PodView& marked) { marked.node_is_lost = is_lost; });
      return true;
    }
    if (!agent->is_reachable() || agent->is_frozen) continue;
    agent::Node& node = agent->member().node();
    if (node.result()) {
      agent->exit();
      world.exit(*pod, {node.result()->exit_code, true, "", "", {}, agent->saved_report});
      return true;
    }
    if ((pod->deletion_time || pod->told_to_stop) && !node.is_stopping()) {
      node.stop(SIGTERM, 30s, now);
      return true;
    }
  }
  return false;
}

bool Simulation::ask_agents() {
  const job::Questions& questions = world.last.questions;
  std::vector<job::Contact> known = std::exchange(world.observed.contacts, {});
  bool has_news = questions.is_urgent;
  effort.questions += questions.pods.size();
  for (const PodPointer& pod : questions.pods) {
    const MemberId member = pod->member();
    const auto earlier = std::ranges::find_if(known, [&](const job::Contact& one) {
      return one.set == pod->set && one.member == member;
    });
    job::Contact contact = earlier != known.end() ? *earlier : job::Contact{pod->set, member};
    const auto note = [&](Answer answer, job::Time began) {
      has_news = has_news || answer != contact.answer || earlier == known.end();
      contact.note(answer, began, world.now);
    };
    PodAgent* agent = agent_of(*pod);
    if (const auto open = unanswered_.find(member); open != unanswered_.end()) {
      if (world.now - open->second.first >= 1s) {
        note(open->second.second, open->second.first);
        unanswered_.erase(open);
      }
    } else if (!has_route || (agent != nullptr && !agent->is_reachable())) {
      unanswered_[member] = {world.now, Answer::silent};
    } else if (agent == nullptr) {
      note(Answer::refused, world.now);
    } else if (agent->is_frozen) {
      unanswered_[member] = {world.now, Answer::mute};
    } else {
      if (questions.handover) agent->follow(*questions.handover);
      auto report = std::make_shared<const protocol::Report>(agent->member().report(now));
      has_news = has_news || !contact.report || *report != *contact.report;
      contact.report = std::move(report);
      note(Answer::report, world.now);
    }
    if (contact.since != job::Time()) world.observed.contacts.push_back(std::move(contact));
  }
  std::erase_if(unanswered_, [&](const auto& entry) {
    return std::ranges::count(questions.pods, entry.first, &PodView::member) == 0;
  });
  std::ranges::sort(world.observed.contacts, {}, &job::Contact::member);
  return has_news;
}

void Simulation::pass(int actions) {
  const job::Status before = status();
  const int created = world.pods_created;
  const job::Questions asked = world.last.questions;
  const Time began = Clock::now();
  world.step(actions);
  effort.in_passes += Clock::now() - began;
  ++effort.passes;
  promises.check_status(before);
  if (world.pods_created > created) promises.check_pods();
  const job::Questions& questions = world.last.questions;
  if (questions.handover != asked.handover || questions.pods.size() != asked.pods.size())
    next_question_ = std::min(next_question_, now + 20ms);
  if (questions.handover && questions.handover != asked.handover)
    handovers_.emplace_back(status().set->number, *questions.handover);
}

void Simulation::settle() {
  for (int passes = 0; promises.require(passes < 20, "passes come to an end"); ++passes) {
    const auto before = std::tuple(world.writes, world.observed.pods, world.releases.size());
    pass();
    if (before == std::tuple(world.writes, world.observed.pods, world.releases.size()) &&
        passes > 0)
      return;
  }
}

void Simulation::restart_operator() {
  world.restart_operator();
  world.last = {.look_again = world.now};
  unanswered_.clear();
}

void Simulation::hand_over_an_old_roster() {
  if (handovers_.empty() || !has_route) return;
  const auto& [set, handover] = handovers_[dice.pick(handovers_.size())];
  for (PodAgent& agent : agents) {
    const bool is_listed = std::ranges::count(promises.members_of(set, handover.roster, true),
                                              agent.options.member) > 0;
    if (agent.set == set && is_listed && agent.is_running() && dice.one_in(2))
      agent.follow(handover);
  }
}

void Simulation::run_kubelets() {
  for (const PodPointer& pod : std::vector(world.observed.pods)) {
    PodAgent* agent = agent_of(*pod);
    if (pod->deletion_time && (agent == nullptr || agent->is_reachable())) {
      // Ranks that were told to stop use their time to save.
      if (agent != nullptr && has_quick_kubelets && world.now < *pod->deletion_time) continue;
      world.remove(*pod);
    } else if (!pod->started && !pod->exit) {
      schedule(*pod);
    }
  }
  for (PodAgent& agent : agents) {
    const bool has_pod =
        std::ranges::count(world.observed.pods, agent.options.incarnation, &PodView::uid) > 0;
    if (!has_pod && agent.is_reachable()) agent.exit();
    if (has_quick_kubelets && agent.ranks != nullptr && agent.ranks->was_told_to_stop)
      agent.ranks->succeed();
    if (agent.ranks != nullptr && !agent.ranks->is_over() && agent.is_running())
      take_snapshots(agent);
  }
}

void Simulation::take_snapshots(const PodAgent& agent) {
  for (const std::string& line : agent.ranks->start.assignment.former_vaults) {
    PodAgent* former = find(agent.set, line.substr(line.find(' ') + 1));
    if (former != nullptr && former->ranks == nullptr) former->holds_snapshot = false;
  }
}

void Simulation::schedule(const PodView& pod) {
  const auto count = [&](const auto& counts) {
    return std::ranges::count_if(world.observed.pods, counts);
  };
  const auto running = count([](const PodPointer& one) { return one->started && !one->terminal; });
  const auto in_its_group = count(
      [&](const PodPointer& one) { return !one->started && one->increment == pod.increment; });
  const char* obstacle = running >= machines ? job::kUnschedulable : nullptr;
  if (pod.increment >= 0 && running + in_its_group > queue_quota) obstacle = job::kGated;
  if (obstacle == nullptr) return start(pod);
  if (pod.is_held_by(obstacle)) return;
  world.change(pod, [&](PodView& held) {
    held.obstacle = std::make_shared<job::PodNote>(job::PodNote{obstacle, "has no room"});
  });
}

void Simulation::start(const PodView& pod) {
  if (world.job.spec.has_agent()) {
    const job::SetRecord& set = promises.set(pod.set);
    const int number = static_cast<int>(pod.member());
    const bool is_elastic = set.roster && set.roster->nodes;
    const int first_rank = number < set.nodes ? number : is_elastic ? -1 : pod.node_rank;
    agents.emplace_back(
        *this, pod.set, "10.0.0." + std::to_string(static_cast<int>(pod.member()) + 1),
        agent::LaunchOptions{
            .nnodes = set.nodes,
            .node_rank = std::max(first_rank, 0),
            .takes_any_node_rank = first_rank < 0,
            .restart = {set.restart_limit, set.restarts_before, world.job.spec.restart.in_place},
            .first_attempt = pod.first_attempt,
            .join_timeout = std::nullopt,
            .in_pod = true,
            .member = set.roster ? std::optional(pod.member()) : std::nullopt,
            .incarnation = pod.uid,
            .health_check = world.job.spec.health_check,
            .is_elastic = is_elastic});
    agents_by_uid_.emplace(pod.uid, &agents.back());
    agents.back().is_healthy = is_healthy(pod.member());
  }
  world.start(pod);
}

void Simulation::crash(const PodView& pod) {
  promises.note_failure(pod.set, -1 - static_cast<int>(pod.member()));
  PodAgent* agent = agent_of(pod);
  if (agent == nullptr) return world.exit(pod, {1, true});
  agent->exit();
  world.exit(pod, {137, true, "Error", "", {}, agent->saved_report});
}

void Simulation::preempt(int increment) {
  for (const PodPointer& pod : std::vector(world.observed.pods)) {
    if (pod->increment != increment || pod->deletion_time) continue;
    world.change(*pod, [&](PodView& stopped) {
      stopped.is_stopped_by_queue = true;
      stopped.disruption = std::make_shared<job::PodNote>(
          job::PodNote{"WorkloadEvictedDueToPreempted", "for another"});
      stopped.deletion_time = std::chrono::floor<std::chrono::seconds>(world.now + 30s);
    });
  }
}

void Simulation::succeed(PodAgent& agent) {
  if (agent.ranks == nullptr || agent.ranks->is_over()) return;
  agent.ranks->succeed();
  if (!agent.ranks->was_told_to_stop) promises.note_success(agent.set, agent.ranks->start);
}

}  // namespace rankwise::simulator
