#pragma once

#include <optional>
#include <string>

#include "controller/http_server.h"
#include "kube/client.h"

namespace rankwise::controller {

/// Lets the API server say who may read /metrics, which shows every tenant's jobs.
class MetricsGuard {
 public:
  explicit MetricsGuard(const kube::Client& client)
      : client_(client.urgent(std::chrono::seconds(2))) {}

  /// Empty if the bearer of this token may `get` the non-resource URL /metrics.
  std::optional<HttpResponse> refusal(const std::string& token);

 private:
  std::optional<HttpResponse> review(const std::string& token) const;

  kube::Client client_;
  /// Probes share the thread, and must not wait behind one slow review after another.
  Deadline resting_until_;
  std::string trouble_;
};

}  // namespace rankwise::controller
