#include "checkpoint/snapshot/session.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <set>
#include <sstream>

#include "base/environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/save/together.h"
#include "checkpoint/vault/process.h"
#include "checkpoint/vault/survey.h"
#include "net/descriptor_passing.h"
#include "protocol/variables.h"
#include "protocol/vault_link.h"
#include "rankwise/process_state.h"
#include "state/rendezvous.h"

namespace rankwise::checkpoint {
namespace {

using vault::Link;

std::optional<std::string> agent_socket() { return get_variable(protocol::kVaultSocketVariable); }

std::string vault_name(const std::string& base, const std::string& directory) {
  return strformat("{}-{}", base, checksum_of(directory));
}

std::optional<Link> try_to_reach(const std::string& name) try {
  return Link::local(name);
} catch (const Error&) {
  return std::nullopt;
}

std::vector<vault::Address> former_vaults(const std::string& directory) {
  std::istringstream lines(get_variable(protocol::kFormerVaultsVariable).value_or(""));
  std::vector<vault::Address> found;
  vault::Address address;
  for (std::string of; lines >> address.host >> of >> address.port >> address.secret;) {
    if (of == checksum_of(directory)) found.push_back(address);
  }
  return found;
}

std::string machine_name() {
  return get_variable(protocol::kMachine).value_or(read_small_file("/proc/sys/kernel/hostname"));
}

/// Those whose Checkpoints this process has closed. They stay, since it may be about to fail. A
/// program that goes on to another directory, as a sweep does, needs their memory instead.
struct IdleVaults {
  std::mutex mutex;
  std::set<std::string> names;
};

IdleVaults& idle_vaults() {
  static auto* const idle = new IdleVaults;
  return *idle;
}

void retire_idle_vaults_but(const std::string& wanted) {
  std::unique_lock lock(idle_vaults().mutex);
  const std::set<std::string> names = std::exchange(idle_vaults().names, {});
  lock.unlock();
  std::vector<Link> links;
  together("Checkpoints (earlier snapshots)", true, [&] {
    for (const std::string& name : names) {
      if (name != wanted) links.emplace_back(Link::local(name)).ask(vault::Flush());
    }
    return "";
  });
  for (Link& link : links) link.send(vault::Exit());
}

}  // namespace

std::vector<int> choose_peers(const std::vector<std::string>& machines) {
  std::map<std::string, std::size_t> nodes_on;
  std::size_t shift = 1;
  for (const std::string& machine : machines) shift = std::max(shift, ++nodes_on[machine]);
  if (shift == machines.size()) shift = 1;
  std::vector<int> order(machines.size()), peers(machines.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int node) { return std::pair(std::string_view(machines[node]), node); });
  for (std::size_t i = 0; i < order.size(); ++i)
    peers[order[i]] = order[(i + shift) % order.size()];
  return peers;
}

bool VaultSession::has_agent() { return agent_socket().has_value(); }

bool VaultSession::any_exists(const std::string& directory) {
  const auto look = [&] {
    const bool exists =
        try_to_reach(vault_name(*agent_socket(), directory)) || !former_vaults(directory).empty();
    return exists ? "yes" : "";
  };
  return !together("Checkpoints (snapshots)", has_agent() && ProcessState().is_local_main_process(),
                   look)
              .empty();
}

VaultSession::VaultSession(vault::Session settings, bool peer_copy)
    : session_(std::move(settings)) {
  const ProcessState process;
  const Config shared =
      Config::parse(together("Checkpoints (session)", process.is_main_process(), [&] {
        return Config{{"id", random_name()},
                      {"claimant", session_.claimant},
                      {"former", write_json(former_vaults(session_.directory))}}
            .dump();
      }));
  session_.id = shared.get<std::string>("id");
  session_.claimant = shared.get<std::string>("claimant");
  read_json(shared["former"], session_.former);
  session_.own = process.node_rank();
  name_ = vault_name(
      agent_socket().value_or(strformat("rankwise-vault-{}-{}", session_.id, session_.own)),
      session_.directory);
  retire_idle_vaults_but(name_);

  const std::vector<std::string> texts =
      gather_together("Checkpoints (vaults)", process.is_local_main_process(), [&] {
        if (!process.is_local_main_process()) return std::string();
        return write_json(meet_own_vault(name_))
            .set("machine", machine_name())
            .set("node", session_.own)
            .dump();
      });
  survives_a_machine_ =
      !together("Checkpoints (introductions)", process.is_local_main_process(), [&] {
         const bool survives = introduce(texts, peer_copy);
         link_->ask(session_);
         return survives ? "yes" : "";
       }).empty();
  together("Checkpoints (own vault)", !process.is_local_main_process(), [&] {
    session_ = link_.emplace(Link::local(name_)).ask(vault::GetSession());
    return "";
  });
}

bool VaultSession::introduce(const std::vector<std::string>& nodes, bool peer_copy) {
  std::vector<std::string> machines(ProcessState().num_nodes());
  session_.vaults.resize(machines.size());
  for (const std::string& text : nodes) {
    if (text.empty()) continue;
    const Config node = Config::parse(text);
    read_json(node, session_.vaults.at(node.get<int>("node")));
    machines.at(node.get<int>("node")) = node.get<std::string>("machine");
  }
  if (!peer_copy || !has_agent() || machines.size() == 1) return false;
  const std::vector<int> peers = choose_peers(machines);
  session_.peer = peers[session_.own];
  session_.ward = static_cast<int>(std::ranges::find(peers, session_.own) - peers.begin());
  return std::ranges::equal(machines, peers, std::not_equal_to(), {},
                            [&](int peer) { return machines[peer]; });
}

vault::Address VaultSession::meet_own_vault(const std::string& name) {
  link_ = try_to_reach(name);
  if (!link_) {
    in_agents_place_ = vault::start_vault(name, agent_socket());
    link_ = Link::local(name);
  }
  const vault::Hello::Reply reply = link_->ask(vault::Hello{::getpid()});
  return {own_address(), reply.port, reply.secret};
}

void VaultSession::release_former(std::int64_t generation) {
  if (session_.former.empty()) return;
  if (ProcessState().is_main_process()) vault::release_former(session_, generation);
  session_.former.clear();
  if (ProcessState().is_local_main_process()) link_->ask(session_);
}

std::shared_ptr<const vault::Mapping> VaultSession::slot(int number, std::uint64_t bytes) {
  std::shared_ptr<const vault::Mapping>& mapped = slots_[number];
  if (mapped && mapped->bytes().size() >= bytes) return mapped;
  link_->send(vault::Lend{number});
  wait_for(link_->socket().get(), POLLIN, kNoDeadline);
  const Parcel parcel = receive_parcel(link_->socket(), 1).value_or(Parcel());
  if (parcel.descriptors.empty())
    throw Error("the process that holds this node's snapshots was lost");
  return mapped = std::make_shared<const vault::Mapping>(parcel.descriptors.front());
}

void VaultSession::close() {
  if (std::optional<Channel> link = std::exchange(in_agents_place_, std::nullopt)) {
    if (const std::string problem = vault::flush_vault(*link); !problem.empty())
      throw Error(problem);
  } else if (ProcessState().is_local_main_process()) {
    const std::lock_guard lock(idle_vaults().mutex);
    idle_vaults().names.insert(name_);
  }
}

}  // namespace rankwise::checkpoint
