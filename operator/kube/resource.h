#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rankwise::kube {

/// A kind of object, as URLs name it. The text must outlive it: use literals.
struct Resource {
  std::string_view api_version;
  std::string_view plural;
};

inline constexpr Resource kPods{"v1", "pods"};
inline constexpr Resource kServices{"v1", "services"};
inline constexpr Resource kConfigMaps{"v1", "configmaps"};
inline constexpr Resource kSecrets{"v1", "secrets"};
inline constexpr Resource kEvents{"v1", "events"};
inline constexpr Resource kLeases{"coordination.k8s.io/v1", "leases"};

/// An object, or without a name a collection. An empty namespace means all, or none.
struct Target {
  Resource resource;
  std::string ns;
  std::string name;
  std::string subresource;
};

struct Selector {
  std::string labels;
  std::string fields;
};

/// Parameters with empty values are left out.
using Query = std::vector<std::pair<std::string, std::string>>;

/// The escaped path and query. Throws ConfigError for a name that is not one path segment.
std::string url_path(const Target& target, const Query& query = {});

}  // namespace rankwise::kube
