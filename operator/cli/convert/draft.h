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
  /// A template for other pods of the source, whose trainer must come to the same.
  Json rival_template;
  std::string rival_field;
  /// What the source's controller set and Rankwise may not, in terms of Rankwise's variables.
  job::StringMap old_variables;
  /// The source's controller told torchrun the job's size.
  bool configures_torchrun = true;
  /// The variable by which every container knew its pod's number.
  std::string index_variable;
  /// Node 0's host name, which no longer exists, and the domains that it had.
  std::string master_host;
  std::vector<std::string> domains;
  /// A pattern that finds the names of the other pods.
  std::string other_hosts;
  /// What does not carry over, by its field in the source.
  std::vector<job::Problem> warnings;
  /// What would mean something else in the new job.
  std::vector<job::Problem> errors;

  void fail(std::string field, std::string message) {
    errors.push_back({std::move(field), std::move(message)});
  }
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
/// `runtime` is null if the input lacks the one that the job names.
Draft draft_from_train_job(const Manifest& source, const Json& runtime);

}  // namespace rankwise::cli
