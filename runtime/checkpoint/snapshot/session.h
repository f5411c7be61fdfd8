#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/vault/link.h"
#include "checkpoint/vault/memory.h"

namespace rankwise::checkpoint {

/// By node: the node that holds its copy. Each holds one, and is on another machine wherever no
/// machine has more than half of the nodes.
std::vector<int> choose_peers(const std::vector<std::string>& machines);

/// A rank's connection to its pod's vault, and what it knows of the others.
class VaultSession {
 public:
  /// Collective: whether any pod has a vault for this directory, from an earlier attempt.
  static bool any_exists(const std::string& directory);
  static bool has_agent();

  /// Collective: starts the vaults that are missing, and introduces all to each other. `settings`
  /// has the directory and its rules, and on rank 0 the claimant.
  VaultSession(vault::Session settings, bool peer_copy);

  const vault::Session& vaults() const { return session_; }
  vault::Link& own() { return *link_; }
  bool survives_a_machine() const { return survives_a_machine_; }

  /// Collective: the session no longer needs the former members' snapshots.
  void release_former(std::int64_t generation);

  /// One of the own vault's slots, of at least that size.
  std::shared_ptr<const vault::Mapping> slot(int number, std::uint64_t bytes);
  /// With no agent, the rank that started the vault has it write the last snapshot, and ends it.
  /// Throws Error if that write fails.
  void close();

 private:
  /// Returns whether every pod's copy is on another machine.
  bool introduce(const std::vector<std::string>& nodes, bool peer_copy);
  vault::Address meet_own_vault(const std::string& name);

  vault::Session session_;
  std::string name_;
  std::optional<vault::Link> link_;
  std::optional<Channel> in_agents_place_;
  bool survives_a_machine_ = false;
  std::map<int, std::shared_ptr<const vault::Mapping>> slots_;
};

}  // namespace rankwise::checkpoint
