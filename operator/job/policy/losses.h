#pragma once

#include <optional>
#include <string>

#include "job/policy/pass.h"

/// How one pod was lost, and what that should cost.
namespace rankwise::job {

inline constexpr const char* kSilent = "Silent";
inline constexpr const char* kNodeLost = "NodeLost";
inline constexpr const char* kUnreachable = "Unreachable";

struct Loss {
  enum class Cost {
    free,
    /// It may be the job's own doing. Charged once it keeps happening to a job that gets nowhere.
    unexplained,
    charged,
  };

  Cost cost = Cost::free;
  /// Unless the pod failed by itself, `log_tail` says what happened.
  Failure failure;
  /// Its machine or its agent does not answer, so it will not end in an orderly way.
  bool is_unresponsive = false;
  /// When it last did, if that is known.
  std::optional<Timestamp> last_heard;
};

// losses.cpp: from what Kubernetes says.
/// `pod` may be null.
Loss loss_of(const Pass& pass, const PodView* pod, Loss::Cost cost, std::string reason,
             std::string what);
Loss loss_by_disruption(const Pass& pass, const PodView& pod);
Loss loss_by_deletion(const Pass& pass, MemberId member);
/// It exited, and did not merely follow something else.
bool is_to_blame(const PodView& pod);
Loss loss_by_failure(const Pass& pass, const PodView& pod);
/// Its agent was signalled while Kubernetes saw nothing wrong. `pod` may be null.
Loss loss_by_stop(const Pass& pass, const PodView* pod);
bool is_abandoned(const Pass& pass, const PodView& pod);

// silence.cpp: from what the agents and the operator have not heard.
std::map<MemberId, Loss> unresponsive_members(Pass& pass);
/// Has its pod removed without waiting for it, and keeps new pods off a machine that is silent.
void abandon(Pass& pass, const Loss& loss);
/// Those that Kubernetes may not yet know to be gone.
std::vector<std::string> lost_machines(Pass& pass);

}  // namespace rankwise::job
