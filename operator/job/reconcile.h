#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/pod_view.h"
#include "job/training_job.h"

namespace rankwise::job {

using PodPointer = std::shared_ptr<const PodView>;

struct SetReport {
  int set = 0;
  protocol::Report report;
};

/// How the last try at creating a set's objects went.
struct Creation {
  int set = 0;
  /// The server's reason; empty if it refused nothing.
  std::string refusal;
  /// A pod's name is held by a pod of another owner.
  bool name_taken = false;
};

/// The world around a job. The pods must include every write of the operator's own. The rest is
/// only remembered, and losing it costs no more than a repeated request.
struct Observed {
  std::vector<PodPointer> pods;
  /// The set that the job's Service selects; empty without a Service.
  std::optional<int> service_set;
  /// From the coordinator, and from pods that have since been deleted.
  std::vector<SetReport> reports;
  std::optional<Creation> creation;
  /// The last set for which Actions::release succeeded.
  std::optional<int> released_set;
  std::optional<Time> last_status_write;
};

struct Timing {
  /// How long a set may hold some pods while the server refuses the others.
  std::chrono::seconds partial_set{60};
  /// How long after its grace period a pod that will not go away holds up its successor.
  std::chrono::seconds stuck_pod{15};
  /// The least time between writes that bring only progress.
  std::chrono::seconds progress{10};
};

/// The group objects of an ended set.
struct Release {
  std::string gang;
  bool kueue_workload = false;
};

/// All idempotent, and all for the set in the decision's status.
struct Actions {
  std::vector<PodPointer> delete_pods;
  /// With stop_pod_patch.
  std::vector<PodPointer> stop_pods;
  std::optional<Release> release;
  bool apply_service = false;
  /// Node ranks, in order.
  std::vector<int> create_pods;
  /// These get kMasterIpAnnotation.
  std::vector<PodPointer> tell_master;
  std::string master_ip;
  /// Node 0, if it is to get kAllStartedAnnotation.
  std::vector<PodPointer> tell_all_started;
  bool delete_job = false;
};

struct Event {
  bool is_warning = false;
  std::string reason;
  std::string message;
};

struct Decision {
  /// If it differs from the job's, it must be stored before any action is taken.
  Status status;
  Actions actions;
  /// To post once the status is stored.
  std::vector<Event> events;
  /// Node 0, while it can be asked for reports.
  PodPointer coordinator;
  std::optional<Time> look_again;
};

/// The core of the operator: what should happen to a job next. Pure.
Decision reconcile(const Job& job, const Observed& observed, Time now, const Timing& timing = {});

}  // namespace rankwise::job
