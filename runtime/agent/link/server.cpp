#include "agent/link/server.h"

#include "agent/link/coordinator_link.h"
#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "net/socket.h"
#include "protocol/greeting.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kSpareConnections = 256;

/// In peer timeouts, from when all pods have started.
constexpr int kJoinPatience = 6;

Fd reserve_store_port(const LaunchOptions& options) {
  const bool is_chosen =
      get_variable(protocol::kStorePort) || options.environment.contains(protocol::kStorePort);
  return options.nnodes == 1 || options.in_pod || is_chosen ? Fd() : reserve_tcp(0);
}

CoordinatorSettings settings_of(const LaunchOptions& options, const Fd& store_port) {
  const bool needs_token = options.nnodes > 1 && options.token.empty();
  return {
      .nnodes = options.nnodes,
      .first_attempt = options.first_attempt,
      .restart = options.restart,
      .join_timeout = options.join_timeout,
      .peer_timeout = options.peer_timeout,
      .launch_name = options.launch_name,
      .shared = {.launch_id = (options.run_id.empty() ? "" : options.run_id + "-") + random_name(),
                 .token = needs_token ? random_name() + random_name() : "",
                 .store_port = store_port ? std::optional(bound_port(store_port)) : std::nullopt}};
}

}  // namespace

CoordinatorServer::CoordinatorServer(Reactor& reactor, Console& console,
                                     const LaunchOptions& options)
    : reactor_(reactor),
      console_(console),
      options_(options),
      store_port_(reserve_store_port(options)),
      coordinator_(settings_of(options, store_port_), Clock::now()) {
  if (options.nnodes > 1 || options.in_pod) listen();
}

void CoordinatorServer::listen() {
  Fd socket;
  try {
    socket = listen_tcp(agent_port_of(options_));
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

Fd CoordinatorServer::connect_own_agent() {
  auto [ours, theirs] = local_socket_pair();
  add_member(kOwnMember, Channel(std::move(ours), kMaxMessageBytes),
             join_of(options_, "127.0.0.1"));
  return std::move(theirs);
}

Deadline CoordinatorServer::advance(Time now) {
  if (is_joining_) follow_joining(now);
  const Deadline next = coordinator_.advance(now);
  deliver();
  return listener_ ? std::min(next, listener_->advance(now)) : next;
}

void CoordinatorServer::follow_joining(Time now) {
  is_joining_ = coordinator_.is_joining();
  if (is_joining_ && !read_small_file(options_.all_started_file).empty()) {
    coordinator_.expect_all(options_.peer_timeout * kJoinPatience, now);
  }
  // Before any rank is told to start.
  if (!is_joining_ && lends_master_port(options_)) listener_.reset();
}

std::string CoordinatorServer::refuse_token() {
  if (!std::exchange(warned_of_token_, true)) {
    console_.say(LogLevel::warning, "refused a connection with the wrong RANKWISE_TOKEN");
  }
  return encode(Refusal{"RANKWISE_TOKEN differs from node 0's", true}, Clock::now());
}

void CoordinatorServer::answer_greeting(Channel channel, const Config& greeting) {
  if (greeting.get<std::string>("purpose") == protocol::kQueryPurpose) {
    return channel.post(
        protocol::encode_report(coordinator_.report(), protocol::kMaxLiveReportBytes));
  }
  if (const int version = greeting.get<int>("version");
      version != protocol::kAgentProtocolVersion) {
    const Refusal refusal{
        strformat("it speaks protocol {} and this agent {}; use one release on all nodes",
                  protocol::kAgentProtocolVersion, version)};
    return channel.post(encode(refusal, Clock::now()));
  }
  add_member(MemberId{++members_seen_}, std::move(channel), decode_join(greeting));
}

void CoordinatorServer::add_member(MemberId member, Channel channel, const Join& join) {
  if (auto reason = coordinator_.join(member, join, Clock::now())) {
    return channel.post(encode(Refusal{std::move(*reason)}, Clock::now()));
  }
  channel.set_max_message_bytes(kMaxMessageBytes);
  members_.try_emplace(member, reactor_, std::move(channel),
                       [this, member] { read_member(member); });
  read_member(member);
}

void CoordinatorServer::read_member(MemberId member) {
  try {
    while (const auto text = members_.at(member).receive()) {
      const Time now = Clock::now();
      coordinator_.receive(member, decode_to_coordinator(*text, now), now);
    }
  } catch (const Error& error) {
    coordinator_.lose(member, strformat("was lost: {}", error.what()), Clock::now());
    members_.erase(member);
  }
}

void CoordinatorServer::deliver() {
  for (const auto& [member, message] : coordinator_.take_outgoing()) {
    const std::string text = encode(message, Clock::now());
    if (member) {
      if (members_.contains(*member)) members_.at(*member).send(text);
      continue;
    }
    // One that fell silent is told as well, in case it wakes.
    for (auto& [id, connection] : members_) connection.send(text);
    std::erase_if(members_,
                  [&](const auto& entry) { return !coordinator_.is_member(entry.first); });
  }
}

}  // namespace rankwise::agent
