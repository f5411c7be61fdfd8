#include "job/policy/bad_nodes.h"

#include <algorithm>
#include <set>

#include "base/strformat.h"
#include "base/text.h"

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
  std::vector<std::string> names = machines_avoided_for(status, kNotice);
  for (const NodeFailures& node : status.node_failures) {
    if (node.count >= kRepeatedly) names.push_back(node.node_name);
  }
  return names;
}

std::vector<std::string> machines_avoided_for(const Status& status, std::string_view reason) {
  std::set<std::string> names;
  for (const AvoidedNode& node : status.avoided_nodes) {
    if (node.reason == reason) names.insert(node.node_name);
  }
  return {names.begin(), names.end()};
}

const AvoidedNode* avoided_node_of(const Status& status, const PodView* pod) {
  const AvoidedNode* found = nullptr;
  for (const AvoidedNode& node : status.avoided_nodes) {
    if (pod != nullptr && node.node_name == pod->node_name && (found == nullptr || node.leave_time))
      found = &node;
  }
  return found;
}

std::string describe(const AvoidedNode& node) {
  return node.reason == kNotice ? "has " + node.message
                                : "failed the health check: " + gist_of_check(node.message);
}

std::string gist_of_check(std::string_view output) {
  constexpr std::size_t kQuotedBytes = 200;
  const std::size_t last_break = output.rfind('\n');
  const std::string ending = last_line(output, kQuotedBytes);
  return last_break == output.npos
             ? ending
             : strformat("{} ({})", last_line(output.substr(0, last_break), kQuotedBytes), ending);
}

}  // namespace rankwise::job
