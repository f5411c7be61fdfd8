#include "cli/manifest/check.h"

#include <algorithm>

#include "base/strformat.h"
#include "cli/manifest/rules.h"
#include "cli/manifest/schema.h"
#include "job/names.h"
#include "job/training_job.h"

namespace rankwise::cli {
namespace {

std::vector<job::Problem> check_type(const Json& object) {
  for (const auto& [field, expected] :
       {std::pair{"apiVersion", job::kApiVersion}, {"kind", job::kKind}}) {
    if (const std::string found = text_at(object, field); found != expected) {
      return {{field, strformat("must be {}, not '{:.60}'", expected, found)}};
    }
  }
  return {};
}

/// A CEL rule can blame only the whole list of containers; a person wants the line.
job::Problem narrowed(job::Problem problem, const Json& object) {
  if (problem.field != "spec.template.spec.containers") return problem;
  const Json::List& containers = items_at(object, "spec", "template", "spec", "containers");
  const std::string trainer = text_at(object, "spec", "containerName");
  for (std::size_t i = 0; i < containers.size(); ++i) {
    if (trainer.empty() ? i > 0 : text_at(containers[i], "name") != trainer) continue;
    problem.field += strformat("[{}]", i);
    const Json::List& variables = items_at(containers[i], "env");
    const auto named = std::ranges::find_if(variables, [&](const Json& variable) {
      const std::string name = text_at(variable, "name");
      return problem.message.find(" set " + name + ",") != std::string::npos ||
             problem.message.starts_with(name + " ");
    });
    if (named != variables.end()) problem.field += strformat(".env[{}]", named - variables.begin());
    break;
  }
  return problem;
}

void set_namespace(Manifest& manifest, const std::string& ns) {
  const std::string own = text_at(manifest.object, "metadata", "namespace");
  if (ns.empty() || !member(manifest.object, "metadata").is_map()) return;
  if (!own.empty() && own != ns) {
    throw ConfigError(manifest.describe(
        {"metadata.namespace", strformat("is {}, which does not match -n {}", own, ns)}));
  }
  job::put(manifest.object, {"metadata", "namespace"}, ns);
}

}  // namespace

void Size::apply_to(Json& spec) const {
  if (nodes) spec.set("nodes", *nodes);
  if (gpus_per_node) spec.set("gpusPerNode", *gpus_per_node);
  if (processes_per_node) spec.set("processesPerNode", *processes_per_node);
}

Verdict check_job(const Manifest& manifest) {
  Verdict verdict{.refusals = check_type(manifest.object)};
  if (verdict.refusals.empty()) verdict.refusals = check_schema(manifest);
  if (!verdict.refusals.empty()) return verdict;

  const Json object = without_nulls(manifest.object);
  verdict.refusals = check_metadata(member(object, "metadata"));
  if (!verdict.refusals.empty()) return verdict;

  for (const job::Problem& problem : job::validate(object)) {
    verdict.refusals.push_back(narrowed(problem, object));
  }
  if (!verdict.refusals.empty()) return verdict;

  for (const job::Problem& problem : job::parse_job(object).problems) {
    verdict.failures.push_back(narrowed(problem, object));
  }
  verdict.doubts = check_pod(member(object, "spec", "template", "spec"));
  return verdict;
}

Verdict check_job(const Json& object) {
  auto nowhere =
      std::make_shared<const kube::yaml::Document>(kube::yaml::read_documents("{}", "").at(0));
  return check_job(Manifest{.object = object, .document = std::move(nowhere)});
}

bool report_reading(const Manifests& manifests) {
  for (const std::string& warning : manifests.warnings) print_warning(warning);
  for (const std::string& error : manifests.errors) print_error(error);
  return manifests.errors.empty();
}

std::vector<Json> read_runnable_jobs(const CommonOptions& common, const Size& size) {
  Manifests manifests = read_manifests(common.files, common.recursive);
  bool can_run = report_reading(manifests);
  std::vector<Json> jobs;
  for (Manifest& manifest : manifests.objects) {
    if (!manifest.is_training_job()) continue;
    set_namespace(manifest, common.ns);
    if (Json spec = member(manifest.object, "spec"); spec.is_map()) {
      size.apply_to(spec);
      manifest.object.set("spec", std::move(spec));
    }
    const Verdict verdict = check_job(manifest);
    for (const auto& problem : verdict.refusals) print_error(manifest.describe(problem));
    for (const auto& problem : verdict.failures) print_error(manifest.describe(problem));
    for (const auto& problem : verdict.doubts) print_warning(manifest.describe(problem));
    can_run = can_run && verdict.can_run();
    if (!can_run) continue;
    Json& object = jobs.emplace_back(without_nulls(manifest.object));
    if (text_at(object, "metadata", "name").empty()) {
      job::put(object, {"metadata", "name"}, text_at(object, "metadata", "generateName") + "xxxxx");
    }
  }
  if (can_run && jobs.empty()) print_error(no_job_found(manifests));
  return can_run ? jobs : std::vector<Json>();
}

std::string no_job_found(const Manifests& manifests) {
  const bool convertible = std::ranges::any_of(manifests.objects, [](const Manifest& manifest) {
    return text_at(manifest.object, "kind") == "PyTorchJob" ||
           text_at(manifest.object, "kind") == "Job";
  });
  return strformat(
      "found no TrainingJob{}",
      convertible ? "; kubectl rankwise convert makes one from a PyTorchJob or a Job" : "");
}

}  // namespace rankwise::cli
