#include "base/strformat.h"
#include "base/system.h"
#include "cli/cluster/job_from_flags.h"
#include "cli/cluster/logs.h"
#include "cli/cluster/scripts.h"
#include "cli/code/push.h"
#include "cli/code/secrets.h"
#include "cli/manifest/check.h"
#include "kube/digest.h"

namespace rankwise::cli {
namespace {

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
    if (error.is_already_exists())
      throw Error(strformat("{}; --replace takes its place", error.what()));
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

/// Only once the server has found the new job sound. The old one's ranks get their time to save.
void make_way(const Connection& connection, const Json& object, bool dry_run) {
  try {
    connection.client.create({kJobs, connection.ns}, object,
                             {{"fieldValidation", "Strict"}, {"dryRun", "All"}});
    return;
  } catch (const kube::ApiError& error) {
    if (!error.is_already_exists()) explain_and_throw(error);
  }
  if (dry_run) return;
  const kube::Target target{kJobs, connection.ns, text_at(object, "metadata", "name")};
  const Json old = connection.client.remove(target, {.propagation = "Foreground"});
  if (text_at(old, "kind") != job::kKind) return;
  print_note(strformat("waiting for the pods of the earlier {} to stop", target.name));
  JobWatch watch(connection, old, JobWatch::Pods::ignored);
  while (!watch.next().deleted) continue;
}

/// The job waits for it with no pods, and owns it from the start.
void ship(const CommonOptions& common, const Connection& connection, Json& object,
          const Package& package) {
  try {
    object = send_code(common, connection, object, package);
  } catch (const Error& error) {
    const job::Job job = job::parse_job(object);
    print_error(strformat("cannot store the code: {}", error.what()));
    connection.client.remove({kJobs, connection.ns, job.name}, {.uid = job.uid});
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
  const std::optional<Package> package =
      options.workdir.empty() ? std::nullopt : std::optional(pack(options.workdir));
  if (package) {
    print_note(
        options.dry_run == "none"
            ? "shipping " + package->describe()
            : strformat("the job will wait for push to send its code ({})", package->describe()));
  }
  if (options.dry_run == "client") {
    announce(objects, common.output, options.dry_run);
    return kExitSuccess;
  }
  const Connection connection(common);
  const bool dry_run = options.dry_run == "server";
  if (package && (options.replace || dry_run)) check_right_to_store(connection);
  if (options.replace) make_way(connection, objects.front(), dry_run);
  if (!options.replace || !dry_run) create(connection, objects, dry_run);
  if (package && !dry_run) ship(common, connection, objects.front(), *package);
  announce(objects, common.output, options.dry_run);
  return options.follow ? follow_logs(connection, objects.front(), {}).exit_code() : kExitSuccess;
}

}  // namespace rankwise::cli
