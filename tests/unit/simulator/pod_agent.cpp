#include "pod_agent.h"

namespace rankwise::simulator {

using namespace agent;
using namespace std::chrono_literals;

PodAgent::PodAgent(Surroundings& around, int set, std::string ip, LaunchOptions launch)
    : set(set), ip(std::move(ip)), options(std::move(launch)), around_(around) {
  member_.emplace(options, Assignment(), static_cast<Machine&>(*this), static_cast<Link&>(*this),
                  around.now);
}

bool PodAgent::reaches(const PodAgent& other) const {
  return this == &other || (!down_since && !other.down_since &&
                            cut_off_since.has_value() == other.cut_off_since.has_value());
}

Seconds PodAgent::Connection::silence(Time now) const {
  if (carries()) return {};
  std::optional<Time> since;
  for (const PodAgent* end : {&client, &server}) {
    keep_earliest(since, end->down_since);
    if (client.cut_off_since.has_value() != server.cut_off_since.has_value())
      keep_earliest(since, end->cut_off_since);
  }
  return now - *since;
}

void PodAgent::exit() {
  has_exited = true;
  close();
  hang_up_on_members();
}

void PodAgent::hang_up_on_members() {
  for (const auto& [id, connection] : std::exchange(served_, {}))
    connection->down.close(!connection->carries());
}

void PodAgent::follow(const protocol::Handover& handover) {
  member_->follow(handover, around_.now);
  if (member_->coordinator() == nullptr) hang_up_on_members();
}

Deadline PodAgent::run() {
  if (!is_running()) return kNoDeadline;
  const Deadline next = member_->node().advance(around_.now);
  return member_->coordinator() != nullptr ? std::min(next, serve(*member_->coordinator())) : next;
}

Deadline PodAgent::next_arrival() const {
  Deadline next = kNoDeadline;
  if (!is_running()) return next;
  if (line_ && line_->carries())
    next = line_->down.has_ended() ? around_.now : line_->down.next_due();
  for (const auto& [id, connection] : served_) {
    if (connection->carries())
      next = std::min(next, connection->up.has_ended() ? around_.now : connection->up.next_due());
  }
  return next;
}

Deadline PodAgent::serve(Coordinator& coordinator) {
  const Time now = around_.now;
  for (const auto& [id, connection] : served_) {
    if (connection->carries()) {
      for (ToCoordinator& message : connection->up.take_due(now))
        coordinator.receive(id, std::move(message), now);
      if (connection->up.has_ended()) coordinator.lose(id, "was lost", now);
    }
    coordinator.note_silence(id, connection->silence(now), now);
  }
  const Deadline next = coordinator.advance(now);
  const std::vector<Outgoing> outgoing = coordinator.take_outgoing();
  around_.overhear(*this, outgoing);
  for (const auto& [to, message] : outgoing) {
    for (const auto& [id, connection] : served_) {
      if (to.value_or(id) == id) connection->down.send(message, now, around_.dice);
    }
  }
  std::erase_if(served_, [&](const auto& entry) {
    if (!coordinator.is_connected(entry.first)) entry.second->down.close(!entry.second->carries());
    return !coordinator.is_connected(entry.first);
  });
  return next;
}

std::unique_ptr<Ranks> PodAgent::start_ranks(const Start& start) {
  around_.require(ranks == nullptr, "a member runs one attempt at a time");
  around_.require(start.assignment.term >= member_->node().term(),
                  "a member refuses an earlier term");
  around_.require(options.health_check.empty() || has_passed_,
                  "no ranks start on a machine that is not checked");
  holds_snapshot = true;
  return std::make_unique<ModelRanks>(start, ranks, kills);
}

std::unique_ptr<HealthCheck> PodAgent::start_check() {
  around_.require(ranks == nullptr, "a check never runs beside ranks");
  ++checks;
  has_passed_ = is_healthy;
  return std::make_unique<ModelCheck>(around_.now, is_healthy);
}

std::vector<std::string> PodAgent::vault_addresses() const {
  return holds_snapshot ? std::vector{ip} : std::vector<std::string>();
}

void PodAgent::dial(const Destination& destination, const Join& join, Seconds delay) {
  close();
  destination_ = destination;
  join_ = join;
  dial_at_ = after(around_.now, delay);
}

void PodAgent::connect() {
  PodAgent* server = destination_.is_own ? this : around_.find(set, destination_.host);
  dial_at_ = around_.now + 1s;
  if (server == nullptr || !server->is_running() || !reaches(*server)) return;
  dial_at_ = kNoDeadline;
  heard_at_ = around_.now;
  line_ = std::make_shared<Connection>(Connection{*this, *server});
  const MemberId id = options.member.value_or(MemberId{options.node_rank});
  Coordinator* coordinator = server->member_->coordinator();
  const std::optional<Refusal> refusal = coordinator != nullptr
                                             ? coordinator->join(id, join_, around_.now)
                                             : Refusal{.is_behind = true};
  if (refusal) {
    line_->down.send(*refusal, around_.now + 200ms, around_.dice);
    return line_->down.close(false);
  }
  if (server->served_.contains(id)) server->served_[id]->down.close(false);
  server->served_[id] = line_;
}

void PodAgent::send(const ToCoordinator& message) {
  if (line_) line_->up.send(message, around_.now, around_.dice);
}

std::vector<ToAgent> PodAgent::take_messages() {
  if (!line_ || !line_->carries()) return {};
  std::vector<ToAgent> messages = line_->down.take_due(around_.now);
  if (!messages.empty()) heard_at_ = around_.now;
  return messages;
}

std::optional<LinkLoss> PodAgent::take_loss() {
  if (!line_) return std::nullopt;
  const bool is_unheard = !destination_.is_own && around_.now - heard_at_ >= options.peer_timeout;
  if (!is_unheard && !(line_->carries() && line_->down.has_ended())) return std::nullopt;
  close();
  return LinkLoss{"it was lost"};
}

void PodAgent::close() {
  if (line_) line_->up.close(!line_->carries());
  line_.reset();
  dial_at_ = kNoDeadline;
}

Deadline PodAgent::advance(Time now) {
  if (now >= dial_at_) connect();
  return line_ && !destination_.is_own ? after(heard_at_, options.peer_timeout) : dial_at_;
}

}  // namespace rankwise::simulator
