#pragma once

#include <optional>

#include "agent/coordinator/coordinator.h"
#include "agent/node/node.h"

namespace rankwise::agent {

/// The cores of one agent: its Node, and a Coordinator if it is node 0 or a roster names it. Pure.
class Member {
 public:
  /// `shared` and `wall_offset` are as in CoordinatorSettings.
  Member(const LaunchOptions& options, const Assignment& shared, Machine& machine, Link& link,
         Time now, Seconds wall_offset = {});

  Node& node() { return node_; }
  /// Null while another agent coordinates.
  Coordinator* coordinator() { return coordinator_ ? &*coordinator_ : nullptr; }

  void follow(const protocol::Handover& handover, Time now);
  /// The answer to the operator.
  protocol::Report report(Time now) const;

 private:
  const LaunchOptions& options_;
  CoordinatorSettings settings_;
  std::optional<Coordinator> coordinator_;
  Node node_;
};

}  // namespace rankwise::agent
