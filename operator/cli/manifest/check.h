#pragma once

#include <vector>

#include "cli/commands.h"
#include "cli/manifest/reader.h"

namespace rankwise::cli {

struct Verdict {
  /// Why the API server would refuse the job.
  std::vector<job::Problem> refusals;
  /// Why the operator would fail it, although the server accepts it.
  std::vector<job::Problem> failures;
  /// Why the server would refuse its pods. Only the commonest mistakes are looked for.
  std::vector<job::Problem> doubts;

  bool can_run() const { return refusals.empty() && failures.empty(); }
};

Verdict check_job(const Manifest& manifest);

/// The same for a job that no file holds.
Verdict check_job(const Json& object);

/// Prints what is wrong with the files themselves; false if any is an error.
bool report_reading(const Manifests& manifests);
std::string no_job_found(const Manifests& manifests);

/// The TrainingJobs of -f, resized and in the namespace of -n. Prints what is wrong, and gives
/// nothing unless there are some and all can run.
std::vector<Json> read_runnable_jobs(const CommonOptions& common, const Size& size = {});

}  // namespace rankwise::cli
