#pragma once

#include <functional>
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

/// Everything that the operator creates for the job's present set, or else for its next, but for
/// the token's Secret. A job without a UID gets a placeholder.
void render(Job job, const RenderOptions& options, const std::function<void(const Json&)>& each);

/// With a negative set, it selects no pod.
Json render_service(const Job& job, int set);
Json render_token_secret(const Job& job, const std::string& token);
/// Null unless the options ask for one.
Json render_network_policy(const Job& job, const RenderOptions& options);
/// Null without gang scheduling.
Json render_pod_group(const Job& job, const SetRecord& set);

/// Does once what all the pods of a set share. `job` must outlive it. Const use is thread-safe.
class PodBuilder {
 public:
  /// `status.set` is the set to build. All pods are kept off the machines that failed a health
  /// check, and newcomers off `lost_machines` too.
  PodBuilder(const Job& job, const Status& status, const RenderOptions& options,
             std::vector<std::string> lost_machines = {});
  /// One of the set's first pods.
  Json build(int node_rank) const { return build(MemberId{node_rank}); }
  /// Any pod of the roster.
  Json build(MemberId member) const;
  /// The first pods differ in more than their number.
  bool has_own_ports() const { return job_.spec.host_network; }

 private:
  const Job& job_;
  SetRecord set_;
  /// What earlier attempts hand down, as variables.
  StringMap history_;
  std::vector<std::string> unhealthy_machines_, lost_machines_;
  Json metadata_;
  Json spec_;
  Json trainer_;
};

/// A set's pods as JSON. All but node 0 differ only in their number, so they are serialised once.
/// `builder` must outlive it.
class PodTexts {
 public:
  explicit PodTexts(const PodBuilder& builder);
  std::string of(int node_rank) const;

 private:
  const PodBuilder& builder_;
  std::string first_;
  /// What lies between the places of the number.
  std::vector<std::string> pieces_;
};

}  // namespace rankwise::job
