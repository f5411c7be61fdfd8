#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/reconcile.h"
#include "job/render.h"
#include "kube/cluster_config.h"

namespace rankwise::controller {

/// The taints and conditions of a Node that announce its loss.
struct NoticeRules {
  /// By name: how long the machine lasts after it, if that is known.
  using LeadTimes = std::map<std::string, std::optional<std::chrono::seconds>>;
  LeadTimes taints, conditions;
};

/// The command line. docs/operations.md describes it.
struct Options {
  kube::ConfigOptions cluster;
  /// Empty means all.
  std::vector<std::string> namespaces;
  /// Empty means no election.
  std::string lease_namespace;
  std::string lease_name = "rankwise-operator";
  std::optional<int> http_port;
  bool public_metrics = false;
  bool json_logs = false;

  int workers = 8;
  int parallel_requests = 16;
  double qps = 0;
  std::chrono::seconds report_interval{2};

  NoticeRules notices;
  job::RenderOptions render;
  job::Timing timing;
};

/// Ends the process after --help, --version or a mistake.
Options parse_options(int argc, char** argv);

}  // namespace rankwise::controller
