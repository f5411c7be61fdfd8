#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/json.h"
#include "job/training_job.h"

/// The objects of a set of pods. The job must have no problems.
namespace rankwise::job {

/// Where the operator runs, so that a job's NetworkPolicy can let it in.
struct OperatorPods {
  std::string ns;
  StringMap labels;
};

/// The operator's own settings.
struct RenderOptions {
  /// Holds /usr/bin/rankwise.
  std::string agent_image;
  std::string agent_pull_policy = "IfNotPresent";
  /// Secrets in the job's namespace.
  std::vector<std::string> agent_pull_secrets;
  /// With this, each job gets a NetworkPolicy.
  std::optional<OperatorPods> network_policy;
};

/// "rankwise:" and this release.
std::string default_agent_image();

/// The set that would follow the one in the job's status, or the first.
SetRecord next_set(const Job& job, const Status& status);

/// Everything that the operator creates for the job's present set, or else for its next, in order.
/// A job without a UID gets a placeholder.
std::vector<Json> render(Job job, const RenderOptions& options);

Json render_service(const Job& job, const SetRecord& set);
/// Null unless the options ask for one.
Json render_network_policy(const Job& job, const RenderOptions& options);
/// Null without gang scheduling.
Json render_pod_group(const Job& job, const SetRecord& set);

/// Does once what all the pods of a set share. `job` must outlive it. Const use is thread-safe.
class PodBuilder {
 public:
  /// `status.set` is the set to build.
  PodBuilder(const Job& job, const Status& status, const RenderOptions& options);
  Json build(int node_rank) const;

 private:
  const Job& job_;
  SetRecord set_;
  Json metadata_;
  Json spec_;
  Json trainer_;
};

}  // namespace rankwise::job
