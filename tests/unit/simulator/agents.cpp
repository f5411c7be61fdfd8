#include "agents.h"

namespace rankwise::simulator {

using namespace agent;
using protocol::Outcome;

PodAgent::PodAgent(LaunchOptions launch, const Time& now, Dice& dice)
    : options(std::move(launch)),
      node(options, *this, *this),
      now_(now),
      dice_(dice),
      heard_at_(now) {}

void PodAgent::die() {
  is_dead = true;
  up.close();
}

std::unique_ptr<Ranks> PodAgent::start_ranks(const Start& start) {
  return std::make_unique<ModelRanks>(start, ranks);
}

void PodAgent::send(const ToCoordinator& message) {
  if (is_connected()) up.send(message, now_, dice_);
}

std::vector<ToAgent> PodAgent::take_messages() {
  std::vector<ToAgent> messages = down.take_due(now_);
  if (!messages.empty() || !has_joined) heard_at_ = now_;
  return messages;
}

std::optional<std::string> PodAgent::loss() const {
  const bool is_lost = down.has_ended() || now_ - heard_at_ >= options.peer_timeout;
  return has_joined && is_lost ? std::optional("node 0 was lost") : std::nullopt;
}

Deadline PodAgent::advance(Time now) {
  if (!has_joined) heard_at_ = now;
  return is_connected() ? after(heard_at_, options.peer_timeout) : kNoDeadline;
}

SetOfAgents::SetOfAgents(const job::SetRecord& set, bool restarts_in_place, const Time& now,
                         Dice& dice, Require require)
    : set_(set),
      policy_{.limit = set.restart_limit,
              .already_charged = set.restarts_before,
              .in_place = restarts_in_place},
      now_(now),
      dice_(dice),
      require_(std::move(require)) {}

void SetOfAgents::start(int node_rank) {
  // The operator makes a pod again if it was deleted before the set was complete.
  if (agents_.erase(node_rank) > 0) {
    if (node_rank != 0 && coordinator_) coordinator_->lose(MemberId{node_rank}, "was lost", now_);
    if (node_rank == 0) charges_ = static_cast<int>(has_finished_ = false);
  }
  agents_.try_emplace(node_rank,
                      LaunchOptions{.nnodes = set_.nodes,
                                    .node_rank = node_rank,
                                    .restart = policy_,
                                    .first_attempt = set_.first_attempt,
                                    .in_pod = true},
                      now_, dice_);
  if (node_rank == 0)
    coordinator_.emplace(CoordinatorSettings{set_.nodes, set_.first_attempt, policy_}, now_);
}

PodAgent* SetOfAgents::agent(int node_rank) {
  const auto found = agents_.find(node_rank);
  return found == agents_.end() || found->second.is_dead ? nullptr : &found->second;
}

std::optional<protocol::Report> SetOfAgents::query() {
  return agent(0) != nullptr ? std::optional(coordinator_->report()) : std::nullopt;
}

Deadline SetOfAgents::advance() {
  Deadline next = kNoDeadline;
  for (auto& [node_rank, pod] : agents_) {
    if (!pod.is_dead) next = std::min(next, pod.node.advance(now_));
  }
  if (agent(0) != nullptr) next = std::min(next, serve());
  for (auto& [node_rank, pod] : agents_) {
    if (agent(0) == nullptr && pod.has_joined) pod.down.close();
    if (agent(0) != nullptr) next = std::min(next, pod.up.next_due());
    if (!pod.is_dead && !pod.node.result()) next = std::min(next, pod.down.next_due());
  }
  return next;
}

Deadline SetOfAgents::serve() {
  for (auto& [node_rank, pod] : agents_) {
    const MemberId member{node_rank};
    if (!pod.is_dead && !pod.node.result() && !std::exchange(pod.has_joined, true)) {
      if (auto reason = coordinator_->join(member, {node_rank, set_.nodes}, now_))
        pod.down.send(Refusal{*reason}, now_, dice_);
    }
    for (ToCoordinator& message : pod.up.take_due(now_))
      coordinator_->receive(member, std::move(message), now_);
    if (pod.up.has_ended()) coordinator_->lose(member, "was lost", now_);
  }
  const Deadline next = coordinator_->advance(now_);
  for (const auto& [member, message] : coordinator_->take_outgoing()) {
    check(message);
    for (auto& [node_rank, pod] : agents_) {
      if (member.value_or(MemberId{node_rank}) == MemberId{node_rank})
        pod.down.send(message, now_, dice_);
    }
  }
  return next;
}

void SetOfAgents::check(const ToAgent& message) {
  require_(!has_finished_, "nothing follows the end");
  if (std::holds_alternative<Charged>(message)) ++charges_;
  if (const auto* start = std::get_if<Start>(&message)) {
    require_(start->attempt == set_.first_attempt + charges_, "each restart follows one charge");
    for (const auto& [node_rank, pod] : agents_)
      require_(pod.ranks == nullptr, "two attempts never overlap");
  }
  const auto* finish = std::get_if<Finish>(&message);
  if (finish == nullptr) return;
  const protocol::Report& report = finish->report;
  has_finished_ = true;
  has_completed = report.outcome == Outcome::completed;
  require_(report.restarts == set_.restarts_before + charges_ +
                                  static_cast<int>(report.outcome == Outcome::recreate),
           "the report counts every charge");
  require_((finish->exit_code == 0) == has_completed, "only a completed job exits with 0");
  require_(report.outcome != Outcome::failed || report.restarts == policy_.limit,
           "agents fail only at the limit");
  require_(!has_completed || std::ssize(undisturbed_successes[report.attempt]) == set_.nodes,
           "a job completes only when every rank succeeded, undisturbed, in one attempt");
}

}  // namespace rankwise::simulator
