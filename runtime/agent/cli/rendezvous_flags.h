#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/cli/flags.h"
#include "base/fd.h"

namespace rankwise::agent {

/// The flags by which torchrun's nodes find each other.
class RendezvousFlags {
 public:
  explicit RendezvousFlags(LaunchOptions& options) : options_(options) {}

  std::vector<Flag> flags();
  /// Sets the master's address and port.
  void choose_master();
  /// With c10d, finds out whether this is node 0. It may wait for DNS. This object must then live
  /// as long as the launch.
  void choose_node_rank();

 private:
  void configure(const std::string& source, const std::string& settings);
  void adopt_endpoint();
  void adopt_master_variables();
  bool takes_host();

  LaunchOptions& options_;
  std::optional<std::string> master_addr_;
  std::string endpoint_;
  std::string backend_ = "static";
  bool standalone_ = false;
  std::optional<bool> is_host_;
  Fd host_lock_;
};

}  // namespace rankwise::agent
