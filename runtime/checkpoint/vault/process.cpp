#include "checkpoint/vault/process.h"

#include <sys/prctl.h>

#include <csignal>
#include <thread>

#include "base/log.h"
#include "base/process.h"
#include "base/system.h"
#include "checkpoint/vault/vault.h"
#include "net/descriptor_passing.h"
#include "net/socket.h"
#include "net/tcp_state.h"
#include "net/token_listener.h"
#include "protocol/heartbeat_page.h"
#include "state/child_role.h"

namespace rankwise::checkpoint::vault {
namespace {

using namespace std::chrono_literals;
using protocol::VaultNews;

constexpr const char* kRole = "vault";
constexpr int kAgentLink = 3, kLocalListener = 4;
constexpr std::size_t kMaxPending = 1024;

std::vector<std::string> (*other_command)() = nullptr;
[[maybe_unused]] const bool is_registered =
    register_child_role(kRole, []() -> int { run_vault(); });

TokenListener::Settings admitting_to(Vault& vault, const std::string& secret) {
  const bool is_local = secret.empty();
  return {
      .token = secret,
      .max_pending = [] { return kMaxPending; },
      .same_user_only = is_local,
      .token_in = [](std::string_view greeting) { return Json::parse(greeting).get("secret", ""); },
      .refuse =
          [](std::string_view) {
            return Json{{"error", "that is another job's vault"}, {"kind", "peer"}}.dump();
          },
      .admit =
          [&vault, is_local](Channel channel, std::string_view greeting) {
            give_up_after_silence(channel.socket(), 30s);
            const auto session =
                is_local ? std::nullopt : std::optional(Json::parse(greeting).get("session", ""));
            std::thread(&Vault::serve, &vault, Link(std::move(channel)), session).detach();
          },
      .warn = [](const std::string& problem) { log_warning("{}", problem); }};
}

struct AgentLink {
  std::mutex mutex;
  Channel channel{Fd(kAgentLink), protocol::kMaxVaultMessageBytes};
};

AgentLink& agent_link() {
  static auto* const link = new AgentLink;
  return *link;
}

void tell(const VaultNews& news) {
  const std::lock_guard lock(agent_link().mutex);
  agent_link().channel.send(write_json(news).dump());
}

void obey(Vault& vault, const std::string& order) try {
  tell(vault.news());
  std::string problem;
  try {
    vault.flush(order == protocol::kLeaveOrder);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  VaultNews news = vault.news();
  news.is_done = true;
  // Another vault may have written it while this one failed to.
  if (news.unsaved_step && !problem.empty()) {
    news.problem =
        strformat("the snapshot of step {} did not reach storage: {}", *news.unsaved_step, problem);
  } else {
    news.unsaved_step.reset();
  }
  tell(news);
} catch (const PeerError&) {
  ::_exit(0);
}

void serve() {
  Fd socket = listen_tcp(0);
  const std::string secret = random_name() + random_name();
  static auto* const vault = new Vault(bound_port(socket), secret, tell);
  tell({.process = ::getpid()});

  Reactor reactor;
  TokenListener remote(reactor, std::move(socket), admitting_to(*vault, secret));
  TokenListener local(reactor, Fd(kLocalListener), admitting_to(*vault, ""));
  const Watch orders(reactor, kAgentLink, [] {
    const std::lock_guard lock(agent_link().mutex);
    while (const std::optional<std::string> order = agent_link().channel.try_receive())
      std::thread(obey, std::ref(*vault), *order).detach();
  });
  while (true) reactor.wait(std::min(remote.advance(Clock::now()), local.advance(Clock::now())));
}

}  // namespace

void set_vault_command(std::vector<std::string> (*command)()) { other_command = command; }

std::optional<Channel> start_vault(const std::string& name,
                                   const std::optional<std::string>& agent) {
  SpawnOptions options{.environment = current_environment(), .own_process_group = true};
  if (other_command != nullptr) {
    options.arguments = other_command();
  } else {
    options.arguments = program_arguments("a snapshot");
    options.program = "/proc/self/exe";
    options.environment[kChildRoleVariable] = kRole;
  }
  options.environment.erase(protocol::kAgentSocketsVariable);
  options.environment["CUDA_VISIBLE_DEVICES"] = "";

  auto [ours, theirs] = agent ? std::pair(Fd(), connect_local(*agent)) : local_socket_pair();
  std::vector<Fd> outputs;
  if (agent) {
    wait_for(theirs.get(), POLLIN, kNoDeadline);
    outputs = receive_parcel(theirs, 1).value_or(Parcel()).descriptors;
    if (outputs.size() != 2) throw Error("the agent refused to keep this node's snapshots");
    options.descriptors = {{STDOUT_FILENO, outputs[0].get()}, {STDERR_FILENO, outputs[1].get()}};
  }
  const Fd listener = listen_local(name);
  options.descriptors.insert({{kAgentLink, theirs.get()}, {kLocalListener, listener.get()}});
  spawn(options);
  return ours ? std::optional(Channel(std::move(ours), protocol::kMaxVaultMessageBytes))
              : std::nullopt;
}

std::string flush_vault(Channel& link) {
  link.send(protocol::kFlushOrder);
  VaultNews news;
  while (!news.is_done) read_json(Json::parse(link.receive()), news);
  return news.problem;
}

void run_vault() {
  ::prctl(PR_SET_NAME, "rankwise-vault");
  // It has work to do after the ranks were told to stop.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE}) std::signal(signal, SIG_IGN);
  try {
    serve();
  } catch (const PeerError&) {
    ::_exit(0);  // the agent has closed the link
  } catch (const std::exception& error) {
    log_error("this node's snapshots are lost: {}", error.what());
  }
  ::_exit(1);
}

}  // namespace rankwise::checkpoint::vault
