#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/json.h"
#include "job/timestamp.h"
#include "protocol/report.h"

namespace rankwise::job {

/// How a pod's part in the training ended.
struct PodExit {
  /// The training container's, or that of an init container that failed.
  std::optional<int> code;
  bool of_trainer = false;
  std::string reason;
  /// The termination message or the kubelet's, unless it was a report.
  std::string message;
  std::optional<Timestamp> time;
  std::optional<protocol::Report> report;

  bool is_success() const { return of_trainer && code == 0; }
};

/// Why a pod waits, or was taken away.
struct PodNote {
  std::string reason;
  std::string message;
};

/// All that the operator keeps of a pod. Rare parts are behind pointers, as thousands are cached.
struct PodView {
  std::string name;
  std::string uid;
  /// See owner_key.
  std::string owner;
  std::string node_name;
  std::string ip;
  /// -1 if the label is not a number.
  int set = -1;
  int node_rank = -1;
  /// Of a spare, a replacement, or a pod whose node rank has changed.
  int newcomer = -1;
  int increment = -1;
  int first_attempt = 0;

  std::optional<Timestamp> scheduled_time;
  /// Once it is being deleted: when its grace period ends.
  std::optional<Timestamp> deletion_time;
  /// The training container runs, or has run.
  bool started = false;
  bool ready = false;
  /// Succeeded or Failed, so it holds no resources.
  bool terminal = false;
  bool has_running_sidecar = false;
  /// stop_pod_patch has been applied.
  bool told_to_stop = false;
  bool knows_master = false;
  bool knows_all_started = false;
  /// Made by release 0.1.0, whose tokens are the job's UID and the set's number.
  bool has_plain_token = false;
  /// For either of these, the kubelet stops the training container and marks no disruption.
  bool has_probe = false;
  bool has_start_hook = false;
  /// Kubernetes has stopped hearing from its kubelet.
  bool node_is_lost = false;
  /// Its kubelet has reported on it at least once.
  bool is_acknowledged = true;
  bool is_spare = false;
  /// Kueue is stopping its whole group.
  bool is_stopped_by_queue = false;
  /// It was deleted with no grace period, and no finalizer of Kueue's holds it.
  bool is_abandoned = false;
  int grace_seconds = 0;

  std::shared_ptr<const std::vector<std::string>> avoided_machines;
  std::shared_ptr<const PodNote> obstacle;
  std::shared_ptr<const PodNote> disruption;
  std::shared_ptr<const PodExit> exit;

  protocol::MemberId member() const {
    return protocol::MemberId{newcomer >= 0 ? newcomer : node_rank};
  }
  bool is_going() const { return deletion_time || disruption || exit; }
  bool is_unhealthy() const {
    return report() != nullptr && report()->outcome == protocol::Outcome::unhealthy;
  }
  bool is_held_by(std::string_view reason) const { return obstacle && obstacle->reason == reason; }
  const protocol::Report* report() const { return exit && exit->report ? &*exit->report : nullptr; }
  /// As its termination message has it.
  std::string last_output() const {
    if (!exit) return "";
    return exit->report ? exit->report->last_output : exit->message;
  }
};

// Reasons of PodView::obstacle, beside the kubelet's own.
inline constexpr const char* kGated = "Queued";
inline constexpr const char* kUnschedulable = "Unschedulable";
inline constexpr const char* kImagePull = "ImagePull";
inline constexpr const char* kInitializing = "Initializing";
// Reasons of PodView::disruption: the kubelet turned the pod away, or lost track of it in a reboot.
inline constexpr const char* kRefusedByNode = "RefusedByNode";
inline constexpr const char* kNodeRestarted = "NodeRestarted";

PodView parse_pod(const Json& pod);

/// The namespace and the UID of the object's controller. An owner in another namespace is none.
std::string owner_key(const Json& object);
std::string owner_key(const std::string& ns, const std::string& uid);

/// Makes the kubelet stop a pod's containers but keep the pod and its logs.
Json stop_pod_patch(const PodView& pod);
/// Gives a pod the labels of that node rank, or with none, of a spare.
Json place_patch(const PodView& pod, std::optional<int> node_rank);
Json annotation_patch(const PodView& pod, const char* key, const std::string& value);

}  // namespace rankwise::job
