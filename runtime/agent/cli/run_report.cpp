#include "agent/cli/run_report.h"

#include <algorithm>

#include "base/log.h"
#include "page/page.h"

namespace rankwise::agent {
namespace {

/// So that a launch that is killed leaves a page too.
constexpr double kSecondsBetweenWrites = 60;

double wall_seconds() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void absorb(page::Run& run, const protocol::Report& report, bool has_many_nodes) {
  protocol::History news = protocol::history_of_samples(report.samples);
  run.ended = wall_seconds();
  if (report.outcome != protocol::Outcome::waiting && !report.is_backing_off)
    news.attempts.push_back({report.attempt, run.ended, run.ended});
  for (const protocol::Failure& failure : report.failures) {
    news.faults.push_back({.attempt = failure.attempt,
                           .reason = std::string(name_of(failure.reason)),
                           .time = static_cast<double>(failure.time),
                           .rank = failure.rank,
                           .exit_code = failure.exit_code,
                           .machine = has_many_nodes ? strformat("node {}", failure.node_rank) : "",
                           .output = failure.log_tail});
  }
  run.history.merge(news);
  run.seconds_lost = std::max(run.seconds_lost, report.seconds_lost);
  if (!report.progress) return;
  run.step = report.progress->step;
  run.total_steps = report.progress->total_steps;
  run.work.merge(report.progress->work);
}

void write_or_warn(page::Run& run, const std::string& path) try {
  protocol::fit(run.history);
  page::write_page(path, page::render(run));
} catch (const Error& error) {
  log_error("--report: {}", error.what());
}

const char* outcome_of(const LaunchResult& result) {
  if (result.report.outcome == protocol::Outcome::stopped) return "Stopped";
  return result.exit_code == 0 ? "Succeeded" : "Failed";
}

}  // namespace

LaunchResult launch_with_report(LaunchOptions options, const std::string& path) {
  if (options.node_rank != 0 || options.takes_any_node_rank) {
    log_info("--report: node 0 writes the page");
    return launch(options);
  }
  // Not the arguments, which may hold a secret.
  const auto script =
      std::ranges::find_if(options.command, [](auto& word) { return word.ends_with(".py"); });
  page::Run run{.name = script != options.command.end() ? *script : options.command.front(),
                .outcome = "Running",
                .began = wall_seconds()};
  page::write_page(path, page::render(run));
  double written = run.began;
  options.on_report = [&](const protocol::Report& report) {
    absorb(run, report, options.nnodes > 1);
    if (run.ended - written < kSecondsBetweenWrites) return;
    written = run.ended;
    write_or_warn(run, path);
  };
  LaunchResult result = launch(options);
  run.outcome = outcome_of(result);
  run.message = result.message;
  write_or_warn(run, path);
  return result;
}

}  // namespace rankwise::agent
