#pragma once

#include <string_view>

#include "kube/resource.h"

/// The kinds that the operator writes but does not watch, since a cluster may lack them.
namespace rankwise::controller {

inline constexpr kube::Resource kNetworkPolicies{"networking.k8s.io/v1", "networkpolicies"};
inline constexpr kube::Resource kVolcanoPodGroups{"scheduling.volcano.sh/v1beta1", "podgroups"};
inline constexpr kube::Resource kCoschedulingPodGroups{"scheduling.x-k8s.io/v1alpha1", "podgroups"};
inline constexpr kube::Resource kWorkloads{"kueue.x-k8s.io/v1beta2", "workloads"};

constexpr const kube::Resource& pod_groups_of(std::string_view gang) {
  return gang == "Volcano" ? kVolcanoPodGroups : kCoschedulingPodGroups;
}

}  // namespace rankwise::controller
