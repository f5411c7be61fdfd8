#include <algorithm>

#include "base/strformat.h"
#include "cli/convert/draft.h"
#include "cli/manifest/check.h"

namespace rankwise::cli {
namespace {

bool is_a(const Json& object, std::string_view api_version, std::string_view kind) {
  return text_at(object, "apiVersion") == api_version && text_at(object, "kind") == kind;
}

bool is_pytorch_job(const Json& object) { return is_a(object, "kubeflow.org/v1", "PyTorchJob"); }

bool is_indexed_job(const Json& object) {
  return is_a(object, "batch/v1", "Job") && text_at(object, "spec", "completionMode") == "Indexed";
}

/// The headless Service that gave an Indexed Job's pods their names.
bool is_replaced_service(const Json& object, const std::vector<Manifest>& all) {
  return is_a(object, "v1", "Service") && text_at(object, "spec", "clusterIP") == "None" &&
         std::ranges::any_of(all, [&](const Manifest& other) {
           return is_indexed_job(other.object) &&
                  text_at(other.object, "spec", "template", "spec", "subdomain") ==
                      text_at(object, "metadata", "name");
         });
}

/// False if the result needs mending before it can run.
bool report_result(const Manifest& source, const Draft& draft, const Json& result) {
  for (const job::Problem& warning : draft.warnings) print_warning(source.describe(warning));
  const Verdict verdict = check_job(result);
  for (const auto* problems : {&verdict.refusals, &verdict.failures}) {
    for (const job::Problem& problem : *problems) {
      print_error(source.describe(
          {"", strformat("in the TrainingJob, {}: {}", problem.field, problem.message)}));
    }
  }
  return verdict.can_run();
}

}  // namespace

int convert(const CommonOptions& common) {
  const Manifests manifests = read_manifests(common.files, common.recursive);
  if (!report_reading(manifests)) return kExitFailure;
  std::vector<Json> objects;
  bool found = false;
  bool is_sound = true;
  for (const Manifest& manifest : manifests.objects) {
    const Json& object = manifest.object;
    if (is_pytorch_job(object) || is_indexed_job(object)) {
      Draft draft = is_indexed_job(object) ? draft_from_indexed_job(manifest)
                                           : draft_from_pytorch_job(manifest);
      is_sound = report_result(manifest, draft, objects.emplace_back(draft.finish())) && is_sound;
      found = true;
    } else if (is_replaced_service(object, manifests.objects)) {
      print_warning(manifest.describe(
          {"", qualified_name(object) + " is dropped: the operator makes the job's Service"}));
    } else {
      print_note(qualified_name(objects.emplace_back(object)) + " is left as it is");
    }
  }
  if (!found)
    throw ConfigError(
        "found no PyTorchJob (kubeflow.org/v1) and no Job with completionMode: Indexed");
  print_objects(objects, common.output);
  return is_sound ? kExitSuccess : kExitFailure;
}

}  // namespace rankwise::cli
