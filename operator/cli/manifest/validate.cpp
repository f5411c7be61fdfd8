#include <algorithm>

#include "cli/commands.h"
#include "cli/manifest/check.h"
#include "job/training_job.h"

namespace rankwise::cli {
namespace {

bool report_verdict(const Manifest& manifest, bool strict) {
  const Verdict verdict = check_job(manifest);
  const auto report = strict ? print_error : print_warning;
  for (const auto& problem : verdict.refusals) print_error(manifest.describe(problem));
  for (const auto& problem : verdict.failures) {
    report(manifest.describe(problem) + " (the server accepts the job, but it will fail)");
  }
  for (const auto& problem : verdict.doubts) {
    report(manifest.describe(problem) + " (the server accepts the job, but not its pods)");
  }
  return verdict.refusals.empty() && !(strict && !(verdict.can_run() && verdict.doubts.empty()));
}

}  // namespace

int validate(const CommonOptions& common, bool strict) {
  const Manifests manifests = read_manifests(common.files, common.recursive);
  bool passed = report_reading(manifests) && !(strict && !manifests.warnings.empty());
  std::vector<Json> valid;
  for (const Manifest& manifest : manifests.objects) {
    const std::string name = qualified_name(manifest.object);
    if (!manifest.is_training_job()) {
      print_note(name + " skipped: not a TrainingJob");
    } else if (report_verdict(manifest, strict)) {
      valid.push_back(manifest.object);
      if (common.output.empty()) print(name + " is valid\n");
    } else {
      passed = false;
    }
  }
  if (passed && valid.empty()) print_error(no_job_found(manifests));
  if (!common.output.empty() && !valid.empty()) print_objects(valid, common.output);
  return passed && !valid.empty() ? kExitSuccess : kExitFailure;
}

int render(const CommonOptions& common, const job::RenderOptions& options) {
  const std::vector<Json> jobs = read_runnable_jobs(common);
  if (jobs.empty()) return kExitFailure;
  ObjectPrinter printer(common.output, false);
  for (const Json& object : jobs) {
    const job::Job job = job::parse_job(object);
    if (job.spec.suspend) print_note(job.name + " is suspended: this is what resuming creates");
    job::render(job, options, [&](const Json& rendered) { printer.add(rendered); });
  }
  printer.finish();
  return kExitSuccess;
}

}  // namespace rankwise::cli
