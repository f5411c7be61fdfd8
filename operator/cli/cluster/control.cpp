// wait, suspend and resume.
#include <charconv>
#include <map>

#include "base/strformat.h"
#include "cli/cluster/job_watch.h"

namespace rankwise::cli {
namespace {

/// Durations as kubectl takes them.
Deadline deadline_of(const std::string& timeout) {
  if (timeout.empty()) return kNoDeadline;
  const std::map<std::string_view, double> units{{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double seconds = 0;
  for (std::string_view rest = timeout; !rest.empty() && timeout != "0";) {
    double count = -1;
    rest = {std::from_chars(rest.begin(), rest.end(), count).ptr, rest.end()};
    const auto unit = units.find(rest.substr(0, rest.find_first_not_of("hms")));
    if (!(count >= 0) || unit == units.end()) {
      throw ConfigError(
          strformat("--timeout takes a duration such as 90s or 1h30m, not '{}'", timeout));
    }
    seconds += count * unit->second;
    rest.remove_prefix(unit->first.size());
  }
  return deadline_after(std::chrono::duration<double>(seconds));
}

}  // namespace

int wait(const CommonOptions& common, const std::string& job, const std::string& timeout) {
  const Deadline deadline = deadline_of(timeout);
  const Connection connection(common);
  JobWatch watch(connection, connection.get_job(job), JobWatch::Pods::ignored);
  Snapshot now = watch.next();
  while (!now.is_over() && Clock::now() < deadline) now = watch.next(deadline);
  if (!now.is_over()) {
    print_error(strformat("after {}, {} is still {}", timeout, now.job.name, now.summary()));
    return kExitTimeout;
  }
  const int code = now.exit_code();
  if (common.output.empty()) {
    print(strformat("{} {}\n", qualified_name(now.object), now.summary()));
  } else {
    print_objects({now.object}, common.output);
  }
  return code;
}

int set_suspended(const CommonOptions& common, const std::vector<std::string>& jobs,
                  bool suspended) {
  const Connection connection(common);
  std::vector<Json> objects;
  // All are looked up first, so that a slip in one name changes nothing.
  for (const std::string& name : jobs) {
    const job::Job job = job::parse_job(objects.emplace_back(connection.get_job(name)));
    if (!job.status.is_finished()) continue;
    throw Error(
        strformat("{} has finished ({}), which is final", job.name, name_of(job.status.phase)));
  }
  for (Json& object : objects) {
    const job::Job job = job::parse_job(object);
    object = connection.client.patch(
        {kJobs, connection.ns, job.name},
        {{"metadata", Json{{"uid", job.uid}}}, {"spec", Json{{"suspend", suspended}}}});
    if (!common.output.empty()) continue;
    print(strformat("{} {}{}\n", qualified_name(object), suspended ? "suspended" : "resumed",
                    job.spec.suspend == suspended ? " (no change)" : ""));
  }
  if (!common.output.empty()) print_objects(objects, common.output);
  return kExitSuccess;
}

}  // namespace rankwise::cli
