#include "agent/link/server.h"

#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "net/socket.h"
#include "protocol/greeting.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kGreetingTimeout{10};
constexpr std::size_t kSpareConnections = 256;
constexpr int kAcceptsPerTurn = 64;

/// In peer timeouts, from when all pods have started.
constexpr int kJoinPatience = 6;

Fd reserve_store_port(const LaunchOptions& options) {
  const bool is_chosen =
      get_variable(protocol::kStorePort) || options.environment.contains(protocol::kStorePort);
  return options.nnodes == 1 || options.in_pod || is_chosen ? Fd() : reserve_tcp(0);
}

CoordinatorSettings settings_of(const LaunchOptions& options, const Fd& store_port) {
  const bool needs_token = options.nnodes > 1 && options.token.empty();
  return {.nnodes = options.nnodes,
          .first_attempt = options.first_attempt,
          .restart = options.restart,
          .join_timeout = options.join_timeout,
          .peer_timeout = options.peer_timeout,
          .launch_name = options.launch_name,
          .launch_id = (options.run_id.empty() ? "" : options.run_id + "-") + random_name(),
          .token = needs_token ? random_name() + random_name() : "",
          .store_port = store_port ? std::optional(bound_port(store_port)) : std::nullopt};
}

}  // namespace

CoordinatorServer::CoordinatorServer(Reactor& reactor, Console& console,
                                     const LaunchOptions& options)
    : reactor_(reactor),
      console_(console),
      options_(options),
      max_strangers_(options.nnodes + kSpareConnections),
      store_port_(reserve_store_port(options)),
      coordinator_(settings_of(options, store_port_), Clock::now()) {
  if (options.nnodes == 1 && !options.in_pod) return;
  try {
    listener_ = listen_tcp(agent_port_of(options));
  } catch (const Error& error) {
    throw Error(strformat("{}; {} chooses another", error.what(),
                          lends_master_port(options) ? "--master-port" : protocol::kAgentPort));
  }
  listener_watch_.emplace(reactor_, listener_.get(), [this] { accept_strangers(); });
}

Fd CoordinatorServer::connect_own_agent() {
  auto [ours, theirs] = local_socket_pair();
  add_stranger(std::move(ours), kNoDeadline, true);
  return std::move(theirs);
}

Deadline CoordinatorServer::advance(Time now) {
  while (!strangers_.empty() && strangers_.begin()->second.deadline <= now) {
    strangers_.erase(strangers_.begin());
  }
  if (now >= resume_accepting_at_) {
    resume_accepting_at_ = kNoDeadline;
    listener_watch_->set_events(EPOLLIN);
  }
  if (is_joining_) follow_joining(now);
  const Deadline next = coordinator_.advance(now);
  deliver();
  return std::min(next, resume_accepting_at_);
}

void CoordinatorServer::follow_joining(Time now) {
  is_joining_ = coordinator_.is_joining();
  if (is_joining_ && !read_small_file(options_.all_started_file).empty()) {
    coordinator_.expect_all(options_.peer_timeout * kJoinPatience, now);
  }
  if (is_joining_ || !lends_master_port(options_)) return;
  // Before any rank is told to start.
  resume_accepting_at_ = kNoDeadline;
  listener_watch_.reset();
  listener_.reset();
}

void CoordinatorServer::accept_strangers() {
  try {
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      Fd socket = accept_connection(listener_);
      if (!socket) return;
      // An agent greets at once, so those that say nothing are the ones pushed out.
      if (strangers_.size() >= max_strangers_) strangers_.erase(strangers_.begin());
      add_stranger(std::move(socket), deadline_after(kGreetingTimeout), false);
    }
  } catch (const Error& error) {
    if (!strangers_.empty()) return void(strangers_.erase(strangers_.begin()));
    console_.say(LogLevel::warning, error.what());
    listener_watch_->set_events(0);
    resume_accepting_at_ = deadline_after(Seconds(1));
  }
}

void CoordinatorServer::add_stranger(Fd socket, Deadline deadline, bool is_own_agent) {
  const Id id = next_id_++;
  strangers_[id] = {
      std::make_unique<Connection>(reactor_, std::move(socket), protocol::kMaxGreetingBytes,
                                   [this, id] { on_ready(id); }),
      deadline, is_own_agent};
  on_ready(id);
}

void CoordinatorServer::on_ready(Id id) {
  if (strangers_.contains(id)) read_greeting(id);
  if (const auto found = node_of_.find(id); found != node_of_.end()) read_member(found->second);
}

void CoordinatorServer::read_greeting(Id id) {
  Stranger& stranger = strangers_.at(id);
  try {
    const std::optional<std::string> text = stranger.connection->receive();
    if (!text) return;
    answer_greeting(id, stranger, Config::parse(*text));
  } catch (const Error& error) {
    console_.say(LogLevel::debug, strformat("dropped a connection: {}", error.what()));
  }
  strangers_.erase(id);
}

void CoordinatorServer::answer_greeting(Id id, Stranger& stranger, const Config& greeting) {
  const auto refuse = [&](std::string reason, bool wrong_token = false) {
    stranger.connection->send(encode(Refusal{std::move(reason), wrong_token}, Clock::now()));
  };
  if (!protocol::proves_token(greeting, protocol::token_of_set(options_.token, options_.set))) {
    if (!std::exchange(warned_of_token_, true)) {
      console_.say(LogLevel::warning, "refused a connection with the wrong RANKWISE_TOKEN");
    }
    return refuse("RANKWISE_TOKEN differs from node 0's", true);
  }
  if (greeting.get<std::string>("purpose") == protocol::kQueryPurpose) {
    return stranger.connection->send(
        protocol::encode_report(coordinator_.report(), protocol::kMaxLiveReportBytes));
  }
  if (const int version = greeting.get<int>("version");
      version != protocol::kAgentProtocolVersion) {
    return refuse(strformat("it speaks protocol {} and this agent {}; use one release on all nodes",
                            protocol::kAgentProtocolVersion, version));
  }
  const Join join = decode_join(greeting);
  if (join.node_rank == 0 && !stranger.is_own_agent) return refuse("node rank 0 is taken");
  const int node_rank = join.node_rank.value_or(coordinator_.free_node_rank());
  if (auto reason = coordinator_.join(join, Clock::now())) return refuse(std::move(*reason));
  stranger.connection->set_max_message_bytes(kMaxMessageBytes);
  drop_member(node_rank);
  members_[node_rank] = {std::move(stranger.connection), id};
  node_of_[id] = node_rank;
}

void CoordinatorServer::read_member(int node_rank) {
  try {
    while (const auto text = members_.at(node_rank).connection->receive()) {
      const Time now = Clock::now();
      coordinator_.receive(node_rank, decode_to_coordinator(*text, now), now);
    }
  } catch (const Error& error) {
    coordinator_.lose(node_rank, strformat("was lost: {}", error.what()), Clock::now());
    drop_member(node_rank);
  }
}

void CoordinatorServer::deliver() {
  for (const auto& [node_rank, message] : coordinator_.take_outgoing()) {
    const std::string text = encode(message, Clock::now());
    if (node_rank) {
      if (members_.contains(*node_rank)) members_[*node_rank].connection->send(text);
      continue;
    }
    std::vector<int> given_up;
    for (const auto& [node, member] : members_) {
      // One that fell silent is told as well, in case it wakes.
      member.connection->send(text);
      if (!coordinator_.is_member(node)) given_up.push_back(node);
    }
    for (const int node : given_up) drop_member(node);
  }
}

void CoordinatorServer::drop_member(int node_rank) {
  if (const auto member = members_.extract(node_rank)) node_of_.erase(member.mapped().id);
}

}  // namespace rankwise::agent
