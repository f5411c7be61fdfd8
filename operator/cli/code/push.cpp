#include "cli/code/push.h"

#include <algorithm>

#include "base/strformat.h"
#include "cli/cluster/job_watch.h"
#include "cli/cluster/kubectl.h"
#include "cli/code/secrets.h"
#include "cli/program.h"
#include "protocol/agent_command.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;
using protocol::CodePhase;

/// For a program that reports no steps: long enough for a slip in its first lines to show.
constexpr auto kQuietStart = 3s;

void check_takes_code(const job::Job& job) {
  if (!job.spec.code) {
    throw Error(strformat(
        "{} runs its image's code; submit it with --workdir, or give it `workspace: {{}}`",
        job.name));
  }
  if (job.status.is_finished()) {
    throw Error(strformat("{} has finished ({}), which is final; use submit --replace", job.name,
                          name_of(job.status.phase)));
  }
}

void hand_to_coordinator(const CommonOptions& common, const Connection& connection,
                         const Json& object, const std::string& version, const Package& package) {
  const job::Job job = job::parse_job(object);
  const std::optional<job::SetRecord>& set = job.status.set;
  if (!set || !set->is_active() || !set->roster) return;
  const std::string name = job::pod_name(job, *set, set->roster->coordinator);
  const Json found = connection.client.find({kube::kPods, connection.ns, name});
  const PodView pod = view_of_pod(found);
  if (!pod.has_started || pod.has_ended) return;
  if (package.parts() > 1) print_note("handing it to pod " + name);
  const ProgramResult result = run_program(
      kubectl_exec(common, connection, pod, {"--stdin"}, {protocol::kAgentInPod, "stage", version}),
      package.bytes);
  if (result.exit_code != 0) {
    print_warning(strformat("cannot hand the code to pod {}, so the job gets new pods: {}", name,
                            result.complaint()));
  }
}

/// Status writes come between the read and the write, and another push may.
Json name_in_spec(const Connection& connection, const job::Job& job, const std::string& version,
                  int parts) {
  constexpr int kMaxTries = 50;
  for (int tries = 0;; ++tries) {
    const job::Job now = job::parse_job(connection.get_job(job.name));
    check_takes_code(now);
    const Json code{
        {"version", version}, {"parts", parts}, {"revision", now.spec.code->revision + 1}};
    try {
      return connection.client.patch(
          {kJobs, connection.ns, job.name},
          {{"metadata", {{"uid", job.uid}, {"resourceVersion", now.resource_version}}},
           {"spec", {{"workspace", code}}}});
    } catch (const kube::ApiError& error) {
      if (!error.is_conflict() || tries == kMaxTries) throw;
    }
  }
}

/// A pod that has not started still needs the version that it mounts.
void release_old_code(const Connection& connection, const job::Job& job) {
  const Snapshot now = snapshot_of(connection, connection.get_job(job.name));
  std::set<std::string> kept{now.job.spec.code.value_or(protocol::Code()).version,
                             now.job.status.code.value_or(job::CodeStatus()).version};
  for (const PodView& pod : now.pods) {
    if (!pod.has_started && pod.state != "Terminating") kept.insert(pod.code);
  }
  release_code(connection, job, kept);
}

int tell_of_failure(const Snapshot& now) {
  const std::vector<job::Failure>& failures = now.job.status.failures;
  if (!failures.empty() && !failures.back().log_tail.empty()) print_note(failures.back().log_tail);
  print_error(strformat("{} {}", now.job.name, now.summary()));
  return kExitFailure;
}

/// Follows the job until the code is seen to work, or to fail.
int await_outcome(JobWatch& watch, const job::Job& pushed) {
  Deadline content_at = kNoDeadline;
  for (std::string told;;) {
    const Snapshot now = watch.next(content_at);
    const job::Status& status = now.job.status;
    if (now.is_over() && now.exit_code() != kExitSuccess) return tell_of_failure(now);
    const job::CodeStatus code = status.code.value_or(job::CodeStatus());
    if (code.revision > pushed.spec.code->revision)
      throw Error("a later push has overtaken this one");
    if (code.phase == CodePhase::failed) return tell_of_failure(now);
    const bool has_begun = code.phase == CodePhase::starting && !status.progress;
    if (has_begun) content_at = std::min(content_at, Clock::now() + kQuietStart);
    const bool runs = code.phase == CodePhase::stepping ||
                      (code.phase == CodePhase::settled && status.phase == job::Phase::running);
    if (now.is_over()) {
      print_note(strformat("the new code has run to its end, and {} has finished", now.job.name));
      return kExitSuccess;
    }
    if (runs || Clock::now() >= content_at) {
      print_note(strformat("attempt {} runs the new code", status.attempt));
      return kExitSuccess;
    }
    if (status.phase == job::Phase::suspended) {
      print_note("the job is suspended, and runs the new code when it is resumed");
      return kExitSuccess;
    }
    const bool is_in_new_pods = code.phase == CodePhase::settled;
    const bool has_stalled = status.progress && status.progress->stalled_since;
    if ((is_in_new_pods || has_stalled) && std::exchange(told, now.summary()) != now.summary())
      print_note(now.job.name + " " + told);
  }
}

}  // namespace

Json send_code(const CommonOptions& common, const Connection& connection, const Json& object,
               const Package& package) {
  const job::Job job = job::parse_job(object);
  const std::string version = store_code(connection, job, package);
  hand_to_coordinator(common, connection, object, version, package);
  return name_in_spec(connection, job, version, package.parts());
}

int push(const CommonOptions& common, const PushOptions& options) {
  const Package package = pack(options.workdir);
  const Connection connection(common);
  const Json before = connection.get_job(options.job);
  check_takes_code(job::parse_job(before));
  const Json object = send_code(common, connection, before, package);
  const job::Job job = job::parse_job(object);
  // Another push may have taken this version for one that was cut short.
  if (store_code(connection, job, package) != job.spec.code->version)
    throw Error("another push to this job got in the way; push again");
  print(strformat("{} pushed ({})\n", qualified_name(object), package.describe()));

  JobWatch watch(connection, object, JobWatch::Pods::ignored);
  const auto has_switched = [&](const Snapshot& now) {
    const std::optional<job::CodeStatus>& code = now.job.status.code;
    return now.is_over() || (code && code->revision >= job.spec.code->revision);
  };
  Snapshot now = watch.next();
  for (const Deadline patience = Clock::now() + 5s; !has_switched(now) && Clock::now() < patience;)
    now = watch.next(patience);
  if (!has_switched(now))
    print_note(strformat("waiting for the operator; {} is {}", job.name, now.summary()));
  while (!has_switched(now)) now = watch.next();
  if (!now.deleted) release_old_code(connection, job);
  watch.wake();
  return options.no_wait ? kExitSuccess : await_outcome(watch, job);
}

}  // namespace rankwise::cli
