#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "job/pod_view.h"
#include "job/training_job.h"

namespace rankwise::job {

using PodPointer = std::shared_ptr<const PodView>;

struct SetReport {
  int set = 0;
  protocol::Report report;
  /// Whose it is, so that it stops counting once that member is retired.
  std::optional<MemberId> member;
};

/// What came of the operator's latest question to one agent.
struct Contact {
  enum class Answer {
    report,
    /// The machine is there, and no agent of this member listens.
    refused,
    /// The machine accepted the connection, and the agent said nothing.
    mute,
    /// The question failed in another way, perhaps in this process.
    unclear,
    /// Not even the machine's kernel answered.
    silent,
  };

  int set = 0;
  MemberId member{};
  Answer answer = Answer::silent;
  /// When the first of an unbroken series of this answer came, and when the last was asked for.
  Time since, asked;
  std::optional<Time> last_acknowledged;
  /// The latest, which may be from before `since`.
  std::shared_ptr<const protocol::Report> report;

  /// Records how a question that was put at `began` has ended at `now`.
  void note(Answer latest, Time began, Time now);
};

/// How the last try at creating a set's objects went.
struct Creation {
  int set = 0;
  /// The server's reason; empty if it refused nothing.
  std::string refusal;
  /// A pod's name is held by a pod of another owner.
  bool name_taken = false;
};

/// A taint or a condition by which a machine announces its loss, or a fault.
struct Notice {
  std::string what;
  /// How long the machine lasts after it, if that is known.
  std::optional<std::chrono::seconds> lead_time;

  bool operator==(const Notice&) const = default;
};

/// The world around a job. The pods must include every write of the operator's own. The rest is
/// only remembered, and losing it costs no more than a repeated request.
struct Observed {
  std::vector<PodPointer> pods;
  /// The set that the job's Service selects; empty without a Service.
  std::optional<int> service_set;
  /// From pods that have since been deleted.
  std::vector<SetReport> reports;
  /// With those that the last decision named, in the order of their members.
  std::vector<Contact> contacts;
  std::optional<Creation> creation;
  /// The last set for which Actions::release succeeded.
  std::optional<int> released_set;
  /// By set and Increment::number.
  std::set<std::pair<int, int>> released_increments;
  /// By machine, for the whole cluster. Null while that is not known.
  std::shared_ptr<const std::map<std::string, Notice>> notices;
  std::optional<Time> last_status_write;
  /// When this operator first looked at the job.
  Time watched_since;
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
  /// Deleted without a grace period, and freed of Kueue's finalizer.
  std::vector<PodPointer> abandon_pods;
  /// With stop_pod_patch.
  std::vector<PodPointer> stop_pods;
  std::optional<Release> release;
  /// Those whose Workloads are deleted.
  std::vector<int> release_increments;
  bool apply_service = false;
  /// Node ranks, in order.
  std::vector<int> create_pods;
  /// Replacements and spares, and the machines that they are kept off.
  std::vector<MemberId> create_members;
  std::vector<std::string> lost_machines;
  /// Those whose labels are out of date, with their node ranks; none for a spare.
  std::vector<std::pair<PodPointer, std::optional<int>>> relabel_pods;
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

/// Whom to ask for reports, again and again, once the status is stored.
struct Questions {
  /// The coordinator comes first.
  std::vector<PodPointer> pods;
  /// Given to each of them.
  std::optional<protocol::Handover> handover;
  /// A member is missing or leaving, so every answer matters at once.
  bool is_urgent = false;
};

struct Decision {
  /// If it differs from the job's, it must be stored before any action is taken.
  Status status;
  Actions actions;
  /// To post once the status is stored.
  std::vector<Event> events;
  Questions questions;
  std::optional<Time> look_again;
};

/// The core of the operator: what should happen to a job next. Pure.
Decision reconcile(const Job& job, const Observed& observed, Time now, const Timing& timing = {});

}  // namespace rankwise::job
