#include "agent/cli/rendezvous_flags.h"

#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/seconds.h"
#include "base/strformat.h"
#include "net/socket.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

using Text = const std::string&;

constexpr int kC10dPort = 29400;

bool parse_truth(Text source, Text value) {
  const std::set<std::string> yes{"1", "true", "True", "t", "yes", "y"};
  const std::set<std::string> no{"0", "false", "False", "f", "no", "n"};
  if (yes.contains(value) || no.contains(value)) return yes.contains(value);
  throw ConfigError(strformat("{} must be true or false, got \"{:.80}\"", source, value));
}

/// If DNS lags behind the machines, a single try would leave the job with no host.
bool names_this_machine(Text host, Deadline deadline) {
  for (bool has_told = false;; sleep_until(Clock::now() + std::chrono::seconds(1))) {
    try {
      return is_this_machine(host);
    } catch (const Error& error) {
      if (Clock::now() >= deadline) throw;
      if (!std::exchange(has_told, true)) log_info("waiting for DNS: {}", error.what());
    }
  }
}

}  // namespace

std::vector<Flag> RendezvousFlags::flags() {
  LaunchOptions& o = options_;
  return {
      {"node-rank", "R", "This node's number, from 0 (0)",
       [&o](Text source, Text value) { o.node_rank = parse_count(source, value); }},
      {"master-addr", "HOST", "Node 0 (127.0.0.1)",
       [this](Text, Text value) { master_addr_ = value; }},
      {"master-port", "PORT", "The ranks' port (29500, or a free one on one node)",
       [&o](Text source, Text value) { o.master_port = parse_count(source, value); }},
      {"rdzv-endpoint", "HOST:PORT", "Both at once",
       [this](Text, Text value) { endpoint_ = value; }},
      {"rdzv-backend", "NAME", "static, or c10d to number the nodes as they arrive (static)",
       [this](Text, Text value) { backend_ = value; }},
      {"rdzv-id", "ID", "The launch's name, equal on its nodes",
       [&o](Text, Text value) { o.run_id = value; }},
      {"rdzv-conf", "KEY=VALUE", "", [this](Text source, Text value) { configure(source, value); }},
      {"standalone", "", "One node and a free port", [this](Text, Text) { standalone_ = true; }},
      {"join-timeout", "SECONDS", "How long to wait for every node (900)",
       [&o](Text source, Text value) { o.join_timeout = parse_seconds(source, value); }},
  };
}

void RendezvousFlags::configure(Text source, Text settings) {
  // They tune a rendezvous whose size may change.
  const std::set<std::string> moot{"read_timeout",        "last_call_timeout",
                                   "close_timeout",       "heartbeat_timeout",
                                   "keep_alive_interval", "keep_alive_max_attempt"};
  for (Text setting : split_at_commas(settings)) {
    const std::string key = setting.substr(0, setting.find('='));
    const std::string value = setting.substr(setting.find('=') + 1);
    if (key == "timeout" || key == "join_timeout") {
      options_.join_timeout = parse_seconds(source, value);
    } else if (key == "is_host") {
      is_host_ = parse_truth(source + " is_host", value);
    } else if (!moot.contains(key) && setting != "store_type=tcp") {
      throw ConfigError(strformat("{} {:.80} cannot be honoured", source, key));
    }
  }
}

void RendezvousFlags::choose_master() {
  if (standalone_) {
    if (options_.nnodes != 1) {
      throw ConfigError(
          strformat("--standalone means one node, but nnodes is {}", options_.nnodes));
    }
    options_.node_rank = 0;
    return options_.master_port.reset();
  }
  if (backend_ != "static" && backend_ != "c10d") {
    throw ConfigError(
        strformat("--rdzv-backend {:.80} cannot be honoured: use static or c10d", backend_));
  }
  if (!endpoint_.empty()) adopt_endpoint();
  if (options_.nnodes > 1) adopt_master_variables();
  if (master_addr_) options_.master_addr = *master_addr_;
  // With c10d the endpoint's port is not the ranks', and launches of one node may share it.
  if (options_.nnodes == 1 && (options_.master_port == 0 || backend_ == "c10d"))
    options_.master_port.reset();
}

void RendezvousFlags::choose_node_rank() {
  // A TrainingJob's pods have their numbers already.
  if (backend_ != "c10d" || (options_.nnodes > 1 && get_variable(protocol::kSet))) return;
  options_.takes_any_node_rank = options_.nnodes > 1 && !takes_host();
  options_.node_rank = options_.takes_any_node_rank ? 1 : 0;
}

bool RendezvousFlags::takes_host() {
  if (is_host_) return *is_host_;
  if (!names_this_machine(options_.master_addr, deadline_after(*options_.join_timeout)))
    return false;
  try {  // Of several nodes on this machine, the first.
    const int port = options_.master_port.value_or(protocol::kDefaultMasterPort);
    host_lock_ = listen_local(strformat("rankwise-host-{}", port));
    return true;
  } catch (const SystemError& error) {
    if (error.code() != EADDRINUSE) throw;
    return false;
  }
}

void RendezvousFlags::adopt_endpoint() {
  const std::size_t colon = endpoint_.rfind(':');
  const bool has_port = colon != std::string::npos && colon > 0 &&
                        (endpoint_[colon - 1] == ']' || endpoint_.find(':') == colon);
  master_addr_ = has_port ? endpoint_.substr(0, colon) : endpoint_;
  if (has_port) {
    options_.master_port = parse_count("the endpoint's port", endpoint_.substr(colon + 1));
  } else if (backend_ == "c10d" && options_.nnodes > 1) {
    options_.master_port = kC10dPort;
  }
}

// Batch scripts often export these.
void RendezvousFlags::adopt_master_variables() {
  if (!master_addr_) master_addr_ = get_variable(protocol::kMasterAddr);
  const auto port = get_variable(protocol::kMasterPort);
  if (port && !options_.master_port)
    options_.master_port = parse_count(protocol::kMasterPort, *port);
}

}  // namespace rankwise::agent
