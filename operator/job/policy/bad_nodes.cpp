#include "job/policy/bad_nodes.h"

#include <algorithm>

namespace rankwise::job {
namespace {

constexpr std::size_t kNodesRemembered = 16;
constexpr int kRepeatedly = 2;

}  // namespace

void blame_node(Status& status, const std::string& node_name) {
  if (node_name.empty()) return;
  std::vector<NodeFailures>& nodes = status.node_failures;
  int count = 1;
  if (const auto known = std::ranges::find(nodes, node_name, &NodeFailures::node_name);
      known != nodes.end()) {
    count += known->count;
    nodes.erase(known);
  }
  nodes.push_back({node_name, count});
  if (nodes.size() > kNodesRemembered) nodes.erase(nodes.begin());
}

std::vector<std::string> nodes_to_avoid(const Status& status) {
  std::vector<std::string> names;
  for (const NodeFailures& node : status.node_failures) {
    if (node.count >= kRepeatedly) names.push_back(node.node_name);
  }
  return names;
}

}  // namespace rankwise::job
