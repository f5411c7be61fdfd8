#include "base/strformat.h"
#include "cli/cluster/history.h"
#include "job/history.h"
#include "page/page.h"

namespace rankwise::cli {

int report(const CommonOptions& common, const std::string& name, std::string path) {
  const Connection connection(common);
  const Json object = connection.get_job(name);
  const job::Job job = job::parse_job(object);
  const job::Status& status = job.status;
  const job::Time now = std::chrono::floor<job::Time::duration>(std::chrono::system_clock::now());
  const auto created = job::timestamp_of(member(object, "metadata", "creationTimestamp"));
  page::Run run{.name = strformat("{}/{}", job.ns, job.name),
                .outcome = std::string(name_of(status.phase)),
                .message = status.message,
                .began = job::unix_seconds(created ? *created : now),
                .ended = job::unix_seconds(status.completion_time ? *status.completion_time : now),
                .work = status.work,
                .seconds_lost = status.seconds_lost,
                .history = read_history(connection, job)};
  if (status.progress) {
    run.step = status.progress->step;
    run.total_steps = status.progress->total_steps;
  }
  if (status.phase == job::Phase::running)
    run.history.merge({.attempts = {{status.attempt, run.ended, run.ended}}});
  const std::string html = page::render(std::move(run));
  if (path.empty()) path = job.name + ".html";
  path == "-" ? print(html) : page::write_page(path, html);
  if (path != "-") print_note("wrote " + path);
  return kExitSuccess;
}

}  // namespace rankwise::cli
