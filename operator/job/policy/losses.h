#pragma once

#include <optional>
#include <string>

#include "job/policy/pass.h"

/// The ways in which the operator learns of a Loss.
namespace rankwise::job {

inline constexpr const char* kSilent = "Silent";
inline constexpr const char* kNodeLost = "NodeLost";
inline constexpr const char* kUnreachable = "Unreachable";

// losses.cpp: from what Kubernetes says.
/// `pod` may be null.
Loss loss_of(const Pass& pass, const PodView* pod, Loss::Cost cost, std::string reason,
             std::string what);
Loss loss_by_disruption(const Pass& pass, const PodView& pod);
Loss loss_by_deletion(const Pass& pass, MemberId member);
Loss loss_by_leaving(const Pass& pass, const PodView& pod, const AvoidedNode& node);
Loss loss_by_check(const Pass& pass, const PodView& pod);
/// It exited, and did not merely follow something else.
bool is_to_blame(const PodView& pod);
Loss loss_by_failure(const Pass& pass, const PodView& pod);
/// Its agent was signalled while Kubernetes saw nothing wrong. `pod` may be null.
Loss loss_by_stop(const Pass& pass, const PodView* pod);
/// Kueue or an administrator has ended its Workload for good.
bool is_deactivated(const PodView& pod);
bool is_abandoned(const Pass& pass, const PodView& pod);

// silence.cpp: from what the agents and the operator have not heard.
std::map<MemberId, Loss> unresponsive_members(Pass& pass);
/// For a set with no roster, whose node 0 may have no peer left to miss it.
std::optional<Loss> frozen_first_node(Pass& pass);
/// Has its pod removed without waiting for it, and keeps new pods off a machine that is silent.
void abandon(Pass& pass, const Loss& loss);
/// Silent machines are remembered until Kubernetes keeps pods off them itself.
void forget_tainted_machines(Pass& pass);
/// Those that new pods are kept off: the avoided ones, and any that Kubernetes may not yet know to
/// be gone.
std::vector<std::string> lost_machines(Pass& pass);

}  // namespace rankwise::job
