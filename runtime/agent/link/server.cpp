#include "agent/link/server.h"

#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "net/socket.h"
#include "net/tcp_state.h"
#include "protocol/greeting.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kSpareConnections = 256;
constexpr std::size_t kMaxHandovers = 8;
constexpr Seconds kSilenceCheckInterval{0.25};

/// In peer timeouts, from when all pods have started.
constexpr int kJoinPatience = 6;

}  // namespace

Server::Server(Reactor& reactor, Console& console, const LaunchOptions& options, Member& member,
               CacheSharing& cache, Workspace& workspace)
    : reactor_(reactor),
      console_(console),
      options_(options),
      member_(member),
      cache_(cache),
      workspace_(workspace) {
  if (member.coordinator() != nullptr && (options.nnodes > 1 || options.in_pod)) {
    listen(agent_port_of(options));
  } else if (options.member) {
    listen(options.member_port);
  }
}

void Server::listen(int port) {
  Fd socket;
  try {
    socket = listen_tcp(port);
  } catch (const Error& error) {
    throw Error(strformat("{}; {} chooses another", error.what(),
                          lends_master_port(options_) ? "--master-port" : protocol::kAgentPort));
  }
  listener_.emplace(
      reactor_, std::move(socket),
      TokenListener::Settings{
          .token = protocol::token_of_set(options_.token, options_.set),
          .max_pending = [this] { return options_.nnodes + kSpareConnections; },
          .token_in =
              [](std::string_view greeting) { return Config::parse(greeting).get("token", ""); },
          .refuse = [this](std::string_view) { return refuse_token(); },
          .admit =
              [this](Channel channel, std::string_view greeting) {
                answer_greeting(std::move(channel), Config::parse(greeting));
              },
          .warn =
              [this](const std::string& problem) { console_.say(LogLevel::warning, problem); }});
}

Fd Server::connect_own_agent(const Join& join) {
  auto [ours, theirs] = local_socket_pair();
  add_member(own_id(), Channel(std::move(ours), kMaxMessageBytes), join);
  return std::move(theirs);
}

Deadline Server::advance(Time now) {
  Deadline next = kNoDeadline;
  if (Coordinator* coordinator = member_.coordinator()) {
    if (is_joining_) follow_joining(now);
    if (coordinator->has_roster() && has_remote_agents()) {
      if (now >= next_silence_check_) {
        next_silence_check_ = after(now, kSilenceCheckInterval);
        for (const auto& [member, connection] : members_) {
          coordinator->note_silence(member, peer_silence(connection.socket()), now);
        }
      }
      next = next_silence_check_;
    }
    next = std::min(next, coordinator->advance(now));
    deliver();
  }
  return listener_ ? std::min(next, listener_->advance(now)) : next;
}

void Server::follow_joining(Time now) {
  is_joining_ = member_.coordinator()->is_joining();
  if (is_joining_ && !read_small_file(options_.all_started_file).empty()) {
    member_.coordinator()->expect_all(options_.peer_timeout * kJoinPatience, now);
  }
  // Before any rank is told to start.
  if (!is_joining_ && lends_master_port(options_)) listener_.reset();
}

std::string Server::refuse_token() {
  if (!std::exchange(warned_of_token_, true)) {
    console_.say(LogLevel::warning, "refused a connection with the wrong RANKWISE_TOKEN");
  }
  return encode(Refusal{"RANKWISE_TOKEN differs from node 0's", true}, Clock::now());
}

void Server::answer_greeting(Channel channel, const Config& greeting) {
  const auto purpose = greeting.get<std::string>("purpose");
  if (purpose == protocol::kQueryPurpose) return channel.post(live_report());
  if (purpose == protocol::kCachePurpose) return cache_.serve(std::move(channel));
  if (purpose == protocol::kCodePurpose) return workspace_.serve(std::move(channel));
  if (purpose == protocol::kRosterPurpose) {
    if (handovers_.size() >= kMaxHandovers) handovers_.erase(handovers_.begin());
    channel.set_max_message_bytes(protocol::kMaxHandoverBytes);
    const int id = ++connections_seen_;
    handovers_.try_emplace(id, reactor_, std::move(channel), [this, id] { read_handover(id); });
    return read_handover(id);
  }
  if (const int version = greeting.get<int>("version");
      version != protocol::kAgentProtocolVersion) {
    const Refusal refusal{
        strformat("it speaks protocol {} and this agent {}; use one release on all nodes",
                  protocol::kAgentProtocolVersion, version)};
    return channel.post(encode(refusal, Clock::now()));
  }
  const Join join = decode_join(greeting);
  // Negative numbers are no roster's.
  add_member(join.member.value_or(MemberId{-++connections_seen_}), std::move(channel), join);
}

std::string Server::live_report() const {
  protocol::Report report = member_.report(Clock::now());
  report.is_flushing = is_flushing_;
  if (report.code && member_.coordinator() != nullptr &&
      !workspace_.has(member_.coordinator()->code_version()))
    report.code->phase = protocol::CodePhase::missing;
  return protocol::encode_report(report, protocol::kMaxLiveReportBytes);
}

void Server::read_handover(int id) {
  try {
    const std::optional<std::string> text = handovers_.at(id).receive();
    if (!text) return;
    member_.follow(protocol::decode_handover(*text), Clock::now());
    if (member_.coordinator() == nullptr) members_.clear();
    handovers_.at(id).send(live_report());
  } catch (const Error& error) {
    console_.say(LogLevel::debug, strformat("dropped a roster: {}", error.what()));
  }
  handovers_.erase(id);
}

void Server::add_member(MemberId member, Channel channel, const Join& join) {
  Coordinator* coordinator = member_.coordinator();
  const std::optional<Refusal> refusal =
      coordinator != nullptr ? coordinator->join(member, join, Clock::now())
                             : Refusal{.reason = "it does not coordinate", .is_behind = true};
  if (refusal) return channel.post(encode(*refusal, Clock::now()));
  if (join.member) keep_probing(channel.socket());
  channel.set_max_message_bytes(kMaxMessageBytes);
  members_.erase(member);
  members_.try_emplace(member, reactor_, std::move(channel),
                       [this, member] { read_member(member); });
  read_member(member);
}

void Server::read_member(MemberId member) {
  Coordinator& coordinator = *member_.coordinator();
  try {
    while (const auto text = members_.at(member).receive()) {
      const Time now = Clock::now();
      coordinator.receive(member, decode_to_coordinator(*text, now), now);
    }
  } catch (const Error& error) {
    coordinator.lose(member, strformat("was lost: {}", error.what()), Clock::now());
    members_.erase(member);
  }
}

void Server::deliver() {
  Coordinator& coordinator = *member_.coordinator();
  const std::vector<Outgoing> outgoing = coordinator.take_outgoing();
  for (const auto& [member, message] : outgoing) {
    const std::string text = encode(message, Clock::now());
    if (!member) {
      // One that fell silent is told as well, in case it wakes.
      for (auto& [id, connection] : members_) connection.send(text);
    } else if (members_.contains(*member)) {
      members_.at(*member).send(text);
    }
  }
  if (outgoing.empty()) return;
  std::erase_if(members_,
                [&](const auto& entry) { return !coordinator.is_connected(entry.first); });
}

}  // namespace rankwise::agent
