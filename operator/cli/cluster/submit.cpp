#include <utf8.h>

#include "base/strformat.h"
#include "base/system.h"
#include "cli/cluster/logs.h"
#include "cli/cluster/scripts.h"
#include "cli/manifest/check.h"
#include "kube/digest.h"

namespace rankwise::cli {
namespace {

/// What the kubelet expands to exactly `text`.
std::string verbatim(const std::string& text) {
  if (!utf8::is_valid(text)) {
    throw ConfigError(
        strformat("Kubernetes cannot pass on '{:.80}', which is not UTF-8", harmless_line(text)));
  }
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '$' && (text[i + 1] == '$' || text[i + 1] == '(')) escaped += '$';
    escaped += text[i];
  }
  return escaped;
}

Json container_of(const SubmitOptions& options) {
  Json container{{"name", "trainer"}, {"image", options.image}};
  const auto command =
      options.scripts.empty() ? options.command : script_command(options.command, options.scripts);
  for (const std::string& word : command) job::append(container, {"command"}, verbatim(word));
  for (const std::string& variable : options.variables) {
    const auto equals = variable.find('=');
    if (equals == 0 || equals == variable.npos)
      throw ConfigError(strformat("--env takes NAME=VALUE, not '{}'", variable));
    job::append(
        container, {"env"},
        {{"name", variable.substr(0, equals)}, {"value", verbatim(variable.substr(equals + 1))}});
  }
  if (!options.cpu.empty()) job::put(container, {"resources", "requests", "cpu"}, options.cpu);
  if (!options.memory.empty())
    job::put(container, {"resources", "limits", "memory"}, options.memory);
  return container;
}

Json job_of(const SubmitOptions& options, const std::string& config_map) {
  Json container = container_of(options);
  Json pod;
  if (!options.scripts.empty()) mount_scripts(config_map, pod, container);
  pod.set("containers", Json::List{container});
  Json spec{{"template", Json{{"spec", pod}}}};
  options.size.apply_to(spec);
  if (!options.launch.empty()) spec.set("launch", options.launch);
  if (options.seed) spec.set("seed", *options.seed);
  if (options.restart_limit) job::put(spec, {"restart", "limit"}, *options.restart_limit);
  Json object{{"apiVersion", job::kApiVersion},
              {"kind", job::kKind},
              {"metadata", Json{{"name", options.name}}},
              {"spec", spec}};
  if (!options.queue.empty())
    job::put(object, {"metadata", "labels", job::kKueueQueueLabel}, options.queue);
  return object;
}

/// The job, then its ConfigMap if it has one.
std::vector<Json> objects_of(const CommonOptions& common, const SubmitOptions& options) {
  Json scripts = script_config_map(options.scripts);
  // A ConfigMap that is applied outlives its job, and one of a deleted job may still be there.
  const std::string salt = options.dry_run == "none" ? random_name() : "";
  const std::string name =
      strformat("{}-scripts-{:.12}", options.name, kube::keyed_digest(salt, scripts.dump()));
  job::put(scripts, {"metadata", "name"}, name);
  std::vector<Json> objects{job_of(options, name)};
  if (!options.scripts.empty()) objects.push_back(std::move(scripts));
  for (Json& object : objects) {
    if (!common.ns.empty()) job::put(object, {"metadata", "namespace"}, common.ns);
  }
  return objects;
}

bool is_sound(const Json& object) {
  const Verdict verdict = check_job(object);
  for (const auto* problems : {&verdict.refusals, &verdict.failures, &verdict.doubts}) {
    for (const job::Problem& problem : *problems) {
      print_error(strformat("{}: {}{}", problem.field, problem.message,
                            problem.field == "spec.launch" ? " (--launch)" : ""));
    }
  }
  return verdict.can_run() && verdict.doubts.empty();
}

/// The job goes first, so that it owns the ConfigMap from the start. Its pods wait for that.
void create(const Connection& connection, std::vector<Json>& objects, bool dry_run) {
  const kube::Query query{{"fieldValidation", "Strict"}, {"dryRun", dry_run ? "All" : ""}};
  try {
    objects[0] = connection.client.create({kJobs, connection.ns}, objects[0], query);
  } catch (const kube::ApiError& error) {
    explain_and_throw(error);
  }
  if (objects.size() == 1) return;
  const job::Job job = job::parse_job(objects[0]);
  job::append(objects[1], {"metadata", "ownerReferences"},
              {{"apiVersion", job::kApiVersion},
               {"kind", job::kKind},
               {"name", job.name},
               {"uid", job.uid}});
  try {
    objects[1] = connection.client.create({kube::kConfigMaps, connection.ns}, objects[1], query);
  } catch (const Error& error) {
    print_error(strformat("cannot store the script: {}", error.what()));
    if (!dry_run) connection.client.remove({kJobs, connection.ns, job.name}, {.uid = job.uid});
    throw Error(job.name + " was not submitted");
  }
}

void announce(const std::vector<Json>& objects, const std::string& output,
              const std::string& dry_run) {
  if (!output.empty() || dry_run == "client") return print_objects(objects, output);
  for (const Json& object : objects) {
    print(strformat("{} created{}\n", qualified_name(object),
                    dry_run == "server" ? " (server dry run)" : ""));
  }
}

}  // namespace

int submit(const CommonOptions& common, const SubmitOptions& options) {
  if (options.follow && options.dry_run != "none")
    throw ConfigError("a --dry-run leaves nothing to --follow");
  std::vector<Json> objects = objects_of(common, options);
  if (!is_sound(objects.front())) return kExitFailure;
  if (options.dry_run == "client") {
    announce(objects, common.output, options.dry_run);
    return kExitSuccess;
  }
  const Connection connection(common);
  create(connection, objects, options.dry_run == "server");
  announce(objects, common.output, options.dry_run);
  return options.follow ? follow_logs(connection, objects.front(), {}).exit_code() : kExitSuccess;
}

}  // namespace rankwise::cli
