#pragma once

#include <string>

#include "cli/terminal.h"
#include "job/timestamp.h"

namespace rankwise::cli {

/// What `logs` and `status` need of a pod.
struct PodView {
  std::string name;
  std::string uid;
  std::string owner_uid;
  /// The training container.
  std::string container;
  int set = 0;
  int node_rank = 0;
  bool is_spare = false;
  int first_attempt = 0;
  /// The version that it mounts.
  std::string code;
  std::string node_name;
  /// As `kubectl get pods` would put it, such as Running or ImagePullBackOff.
  std::string state;
  std::string detail;
  /// Of the training container.
  bool has_started = false;
  bool has_ended = false;
  /// Its log began with protocol::kFirstLine.
  bool marks_start = false;
  std::optional<job::Timestamp> started_at;

  bool is_healthy() const { return state == "Running" || state == "Completed"; }
};

PodView view_of_pod(const Json& pod);

}  // namespace rankwise::cli
