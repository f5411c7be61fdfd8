#include <algorithm>

#include "base/strformat.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

/// It leaves the ranks their grace period, and the replacement at least half of the time.
std::optional<Timestamp> time_to_leave(const Pass& pass, const Notice& notice, const PodView& pod) {
  if (!notice.lead_time) return std::nullopt;
  return pass.stamp() + *notice.lead_time -
         std::min(std::chrono::seconds(pod.grace_seconds), *notice.lead_time / 2);
}

void take_notice(Pass& pass, const Notice& notice, const PodView& pod) {
  std::vector<AvoidedNode>& nodes = pass.status.avoided_nodes;
  auto known = std::ranges::find_if(nodes, [&](const AvoidedNode& node) {
    return node.node_name == pod.node_name && node.reason == kNotice;
  });
  if (known == nodes.end())
    known =
        nodes.insert(known, {.node_name = pod.node_name, .reason = kNotice, .time = pass.stamp()});
  if (std::exchange(known->message, notice.what) == notice.what) return;
  const std::optional<Timestamp> leave_time = time_to_leave(pass, notice, pod);
  known->leave_time =
      leave_time ? std::min(known->leave_time.value_or(*leave_time), *leave_time) : leave_time;
  pass.warn("MachineNotice", strformat("pod {} is to leave {}, which {}", pod.name, pod.node_name,
                                       describe(*known)));
}

}  // namespace

void follow_notices(Pass& pass) {
  const auto& notices = pass.observed.notices;
  if (!notices) return;
  std::erase_if(pass.status.avoided_nodes, [&](const AvoidedNode& node) {
    return node.reason == kNotice && !notices->contains(node.node_name);
  });
  if (notices->empty() || !pass.set_is_active()) return;
  for (const auto& [member, pod] : pass.members) {
    const auto notice = pod && !pod->exit ? notices->find(pod->node_name) : notices->end();
    if (notice != notices->end()) take_notice(pass, notice->second, *pod);
  }
}

bool must_leave(Pass& pass, const PodView* pod) {
  const AvoidedNode* node = avoided_node_of(pass.status, pod);
  // While the operator cannot see Nodes, a notice may have been withdrawn.
  return node != nullptr && node->leave_time && pass.observed.notices &&
         pass.has_come(*node->leave_time);
}

}  // namespace rankwise::job
