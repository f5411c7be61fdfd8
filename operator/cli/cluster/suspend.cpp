#include "base/strformat.h"
#include "cli/cluster/job_watch.h"

namespace rankwise::cli {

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
