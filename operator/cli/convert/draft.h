#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "cli/manifest/reader.h"
#include "job/json.h"

namespace rankwise::cli {

/// Another kind of job on its way to being a TrainingJob. Each source kind fills in what is its
/// own, and `finish` adapts the pod template.
struct Draft {
  explicit Draft(const Manifest& source) : source(source) {}

  const Manifest& source;
  /// The TrainingJob's spec, without the template.
  Json spec;
  Json pod_template;
  /// Where the template is in the source.
  std::string template_field;
  /// Empty means the first.
  std::string container_name;
  /// Ranks in a pod, if the source says.
  std::optional<int> processes;
  /// Variables that held a pod's number, and the number of pods.
  std::vector<std::string> node_rank_variables;
  std::vector<std::string> node_count_variables;
  /// Node 0's host name, which no longer exists.
  std::string master_host;
  /// What does not carry over, by its field in the source.
  std::vector<job::Problem> warnings;

  void warn(std::string field, std::string message) {
    warnings.push_back({std::move(field), std::move(message)});
  }
  /// Warns of each member of `object` that is not among `handled`.
  void warn_of_rest(const Json& object, const std::string& field,
                    std::initializer_list<std::string_view> handled);
  /// Takes the deadline, the TTL, `suspend` and `backoffLimit`, which both kinds name alike.
  void take_run_policy(const Json& policy, const std::string& field);
  /// Throws ConfigError.
  [[noreturn]] void refuse(const std::string& field, const std::string& message) const;

  /// The TrainingJob.
  Json finish();
};

/// These throw ConfigError for a job that has no equivalent.
Draft draft_from_pytorch_job(const Manifest& source);
Draft draft_from_indexed_job(const Manifest& source);

}  // namespace rankwise::cli
