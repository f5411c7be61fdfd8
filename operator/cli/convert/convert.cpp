#include <map>
#include <set>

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

bool is_of_trainer(const Json& object) {
  return text_at(object, "apiVersion") == "trainer.kubeflow.org/v1alpha1";
}

/// What a job's conversion needs of the other objects in the input.
struct Neighbours {
  explicit Neighbours(const std::vector<Manifest>& all) {
    for (const Manifest& manifest : all) {
      const Json& object = manifest.object;
      if (is_indexed_job(object))
        subdomains.insert(text_at(object, "spec", "template", "spec", "subdomain"));
      if (is_of_trainer(object))
        of_trainer[{text_at(object, "kind"), text_at(object, "metadata", "name")}] = &object;
    }
  }

  /// The headless Service that gave an Indexed Job's pods their names.
  bool is_replaced_service(const Json& object) const {
    return is_a(object, "v1", "Service") && text_at(object, "spec", "clusterIP") == "None" &&
           subdomains.contains(text_at(object, "metadata", "name"));
  }

  Json runtime_of(const Json& train_job) const {
    const std::string kind = text_at(train_job, "spec", "runtimeRef", "kind");
    const auto found = of_trainer.find({kind.empty() ? "ClusterTrainingRuntime" : kind,
                                        text_at(train_job, "spec", "runtimeRef", "name")});
    return found == of_trainer.end() ? Json() : *found->second;
  }

  std::set<std::string> subdomains;
  /// By kind and name.
  std::map<std::pair<std::string, std::string>, const Json*> of_trainer;
};

std::optional<Draft> draft_of(const Manifest& manifest, const Neighbours& neighbours) {
  const Json& object = manifest.object;
  if (is_pytorch_job(object)) return draft_from_pytorch_job(manifest);
  if (is_indexed_job(object)) return draft_from_indexed_job(manifest);
  if (!is_of_trainer(object) || text_at(object, "kind") != "TrainJob") return std::nullopt;
  return draft_from_train_job(manifest, neighbours.runtime_of(object));
}

/// False if the result needs mending before it can run.
bool report_result(const Manifest& source, const Draft& draft, const Json& result) {
  for (const job::Problem& warning : draft.warnings) print_warning(source.describe(warning));
  for (const job::Problem& error : draft.errors) print_error(source.describe(error));
  const Verdict verdict = check_job(result);
  for (const auto* problems : {&verdict.refusals, &verdict.failures}) {
    for (const job::Problem& problem : *problems) {
      print_error(source.describe(
          {"", strformat("in the TrainingJob, {}: {}", problem.field, problem.message)}));
    }
  }
  return verdict.can_run() && draft.errors.empty();
}

}  // namespace

int convert(const CommonOptions& common) {
  const Manifests manifests = read_manifests(common.files, common.recursive);
  if (!report_reading(manifests)) return kExitFailure;
  const Neighbours neighbours(manifests.objects);
  std::vector<Json> objects;
  bool found = false;
  bool is_sound = true;
  for (const Manifest& manifest : manifests.objects) {
    const Json& object = manifest.object;
    if (std::optional<Draft> draft = draft_of(manifest, neighbours)) {
      is_sound = report_result(manifest, *draft, objects.emplace_back(draft->finish())) && is_sound;
      found = true;
    } else if (neighbours.is_replaced_service(object)) {
      print_warning(manifest.describe(
          {"", qualified_name(object) + " is dropped: the operator makes the job's Service"}));
    } else {
      print_note(qualified_name(objects.emplace_back(object)) + " is left as it is");
    }
  }
  if (!found)
    throw ConfigError(
        "found no PyTorchJob (kubeflow.org/v1), no TrainJob and no Job with completionMode: "
        "Indexed");
  print_objects(objects, common.output);
  return is_sound ? kExitSuccess : kExitFailure;
}

}  // namespace rankwise::cli
