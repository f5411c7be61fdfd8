#pragma once

#include <list>
#include <optional>
#include <string>

#include "agent/output/process_output.h"
#include "net/connection.h"
#include "protocol/vault_link.h"

namespace rankwise::agent {

/// The processes that hold this node's snapshots, one for each checkpoint directory. Ranks start
/// them, and they have the pod's lifetime.
class Vaults {
 public:
  Vaults(Reactor& reactor, Console& console);

  const std::string& socket_name() const { return name_; }
  bool includes(pid_t process);
  std::vector<std::string> addresses() const;

  /// The ranks of a new attempt resume from what is left.
  void forget_losses() { has_lost_one_ = false; }
  /// One of the orders of protocol/vault_link.h.
  void order(std::string_view order);
  bool is_busy() const;
  /// What they have said since the last order.
  protocol::VaultNews news() const;

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  struct Vault {
    Vault(Reactor& reactor, Console& console) : output(reactor, console, OutputPlan()) {}

    ProcessOutput output;
    /// Empty once the process has ended.
    std::optional<Connection> link;
    protocol::VaultNews news;
    int open_orders = 0;
    bool owes_storage = false;
    std::string address;
  };

  void accept();
  void read(Vault& vault);

  Reactor& reactor_;
  Console& console_;
  std::string name_;
  Fd listener_;
  Watch watch_;
  std::list<Vault> vaults_;
  bool has_lost_one_ = false;
};

}  // namespace rankwise::agent
