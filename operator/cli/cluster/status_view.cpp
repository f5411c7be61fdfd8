#include "cli/cluster/status_view.h"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/strformat.h"
#include "cli/cluster/charts.h"

namespace rankwise::cli {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMaxHistory = 4096;
constexpr std::size_t kShownNodes = 16;
constexpr std::size_t kShownLogLines = 5;

Colour colour_of(job::Phase phase) {
  if (phase == job::Phase::failed) return Colour::red;
  return phase == job::Phase::running || phase == job::Phase::succeeded ? Colour::green
                                                                        : Colour::yellow;
}

std::string field(std::string_view name, const std::string& text) {
  return strformat("{:<9} {}\n", name, text);
}

std::string or_dash(const std::optional<int>& number) {
  return number ? std::to_string(*number) : "-";
}

std::string age(job::Timestamp from, job::Timestamp to) {
  return job::format_duration(std::max(to - from, std::chrono::seconds(0)));
}

/// The first row is the heading.
std::string table(const std::vector<Row>& rows, const std::vector<Colour>& colours,
                  const Screen& screen) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (std::size_t r = 0; r < rows.size(); ++r) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i)
      line += strformat("{:<{}}", harmless_line(rows[r][i]), widths[i] + 2);
    line.erase(line.find_last_not_of(' ') + 1);
    text += screen.paint(r == 0                ? Colour::bold
                         : r <= colours.size() ? colours[r - 1]
                                               : Colour::plain,
                         line) +
            '\n';
  }
  return text;
}

std::string header(const Snapshot& now, const Screen& screen, job::Timestamp time) {
  const auto& [spec, status] = std::tie(now.job.spec, now.job.status);
  std::string text =
      field("Job", screen.paint(Colour::bold, harmless_line(now.job.ns + "/" + now.job.name)));
  text += field("Status", screen.paint(colour_of(status.phase), now.summary()));
  const int nodes = status.set && status.set->is_active() ? status.set->size() : spec.nodes;
  const std::string range =
      spec.elastic && !spec.elastic->sizes.empty()
          ? strformat(", elastic from {} to {}", spec.elastic->sizes.front(), spec.nodes)
          : "";
  text +=
      field("Size", strformat("{} x {} ranks, {} of {} nodes ready{}, launch {}", nodes,
                              spec.processes_per_node, status.ready_nodes, nodes, range,
                              status.launch.empty() ? "not chosen" : harmless_line(status.launch)));
  if (status.start_time)
    text += field("Time", age(*status.start_time, status.completion_time.value_or(time)));
  if (status.code) {
    text += field("Code", strformat("{:.12}, push {}", harmless_line(status.code->version),
                                    status.code->revision));
  }
  if (const auto& save = status.save_cut_short) {
    text += field("Save",
                  screen.paint(Colour::yellow, strformat("step {} was cut short by a stop, {} ago",
                                                         save->step, age(save->time, time))));
  }
  const std::string lost =
      status.seconds_lost > 0 ? strformat(", {:.1f}s lost", status.seconds_lost) : "";
  return text + field("Restarts", strformat("{} of {}, disruptions {}{}", status.restarts,
                                            spec.restart.limit, status.disruptions, lost));
}

std::string progress_lines(const job::Progress& progress, bool is_running, const Screen& screen) {
  std::string steps = strformat("step {}", progress.step);
  if (const auto total = progress.total_steps.value_or(0); total > 0) {
    const double fraction =
        std::clamp(static_cast<double>(progress.step) / static_cast<double>(total), 0.0, 1.0);
    const std::string bar = progress_bar(fraction, std::clamp(screen.columns - 55, 10, 40));
    steps = strformat("{} {}%  {} of {}", screen.paint(Colour::cyan, bar),
                      static_cast<int>(fraction * 100), steps, total);
  }
  if (!is_running) return field("Progress", steps);
  if (progress.seconds_left)
    steps += ", " + job::format_duration(std::chrono::seconds(*progress.seconds_left)) + " left";
  Row pace;
  if (progress.slowest_rank) pace.push_back(strformat("slowest rank {}", *progress.slowest_rank));
  if (progress.data_wait_percent)
    pace.push_back(strformat("{}% waiting for data", *progress.data_wait_percent));
  return field("Progress", steps) + (pace.empty() ? "" : field("Pace", join(pace, ", ")));
}

std::string safety_lines(const job::Status& status) {
  const job::Progress& progress = *status.progress;
  Row saved;
  if (progress.saved_step) saved.push_back(strformat("step {} in storage", *progress.saved_step));
  if (progress.safe_step > progress.saved_step)
    saved.push_back(strformat("step {} on two machines", *progress.safe_step));
  if (!progress.storage_problem.empty()) saved.push_back(harmless_line(progress.storage_problem));
  std::string text = saved.empty() ? "" : field("Saved", join(saved, ", "));
  if (const auto percent = status.goodput_percent())
    text += field("Goodput",
                  strformat("{:g}%, {:.1f}s repeated", *percent, status.work.seconds_repeated));
  return text;
}

std::string node_table(const Snapshot& now, bool all, const Screen& screen) {
  std::vector<PodView> pods = now.pods;
  std::erase_if(pods, [&](const PodView& pod) { return pod.set != now.pods.back().set; });
  if (pods.empty()) return "";
  const std::size_t hidden = all ? 0 : pods.size() - std::min(pods.size(), kShownNodes);
  const auto urgency = [](const PodView& pod) {
    return std::pair(pod.is_healthy(), pod.node_rank);
  };
  if (hidden > 0) std::ranges::sort(pods, {}, urgency);
  pods.resize(pods.size() - hidden);
  std::vector<Row> rows{{"NODE", "RANKS", "POD", "HOST", "STATE"}};
  std::vector<Colour> colours;
  for (const PodView& pod : pods) {
    const std::int64_t count = now.job.spec.processes_per_node;
    const std::int64_t first = pod.node_rank * count;
    rows.push_back(
        {pod.is_spare ? "spare" : std::to_string(pod.node_rank),
         pod.is_spare ? "-"
         : count == 1 ? std::to_string(first)
                      : strformat("{}-{}", first, first + count - 1),
         pod.name, pod.node_name.empty() ? "-" : pod.node_name,
         pod.detail.empty() ? pod.state : strformat("{}: {:.200}", pod.state, pod.detail)});
    colours.push_back(pod.is_healthy() ? Colour::plain
                      : pod.has_ended  ? Colour::red
                                       : Colour::yellow);
  }
  return table(rows, colours, screen) +
         (hidden > 0 ? strformat("and {} more (--all-nodes)\n", hidden) : "");
}

std::string quoted_tail(const std::string& output, const Screen& screen) {
  const Row lines = split(harmless(output), '\n');
  std::string text;
  for (const std::string& line : std::span(lines).last(std::min(lines.size(), kShownLogLines)))
    text += screen.paint(Colour::dim, "  | ") + line + '\n';
  return text;
}

std::string avoided_table(const std::vector<job::AvoidedNode>& nodes, const Screen& screen,
                          job::Timestamp time) {
  if (nodes.empty()) return "";
  std::vector<Row> rows{{"AVOIDED", "HOST", "REASON", "DETAIL"}};
  std::string output;
  for (const job::AvoidedNode& node : std::span(nodes).last(std::min(nodes.size(), kShownNodes))) {
    const bool is_check = node.reason == job::kHealthCheck;
    rows.push_back({age(node.time, time) + " ago", node.node_name, node.reason,
                    is_check ? "in pod " + node.pod_name : node.message});
    if (is_check) output = node.message;
  }
  return table(rows, {}, screen) + quoted_tail(output, screen);
}

std::string failure_table(const std::vector<job::Failure>& failures, const Screen& screen,
                          job::Timestamp time) {
  if (failures.empty()) return "";
  std::vector<Row> rows{{"FAILED", "ATTEMPT", "RANK", "POD", "HOST", "REASON", "EXIT"}};
  for (const job::Failure& failure : failures) {
    rows.push_back({age(failure.time, time) + " ago", std::to_string(failure.attempt),
                    or_dash(failure.rank), failure.pod_name, failure.node_name, failure.reason,
                    or_dash(failure.exit_code)});
  }
  return table(rows, {}, screen) + quoted_tail(failures.back().log_tail, screen);
}

std::string loss_table(const std::vector<job::MemberLoss>& losses, const Screen& screen,
                       job::Timestamp time) {
  constexpr std::size_t kShown = 5;
  if (losses.empty()) return "";
  std::vector<Row> rows{{"LOST", "NODE", "POD", "HOST", "REASON", "REPLACED BY", "COST"}};
  for (const job::MemberLoss& loss : std::span(losses).last(std::min(losses.size(), kShown))) {
    rows.push_back({age(loss.time, time) + " ago", std::to_string(loss.node_rank), loss.pod_name,
                    loss.node_name.empty() ? "-" : loss.node_name, loss.reason,
                    loss.replacement.empty() ? "-" : loss.replacement,
                    loss.seconds ? strformat("{:.1f}s", *loss.seconds) : "-"});
  }
  return table(rows, {}, screen) + quoted_tail(losses.back().log_tail, screen);
}

std::string restart_table(const std::vector<protocol::RestartTimes>& restarts,
                          const Screen& screen) {
  if (restarts.empty()) return "";
  std::vector<Row> rows{
      {"RESTART", "FINDING", "STOPPING", "STARTING", "JOINING", "LOADING", "FIRST STEP"}};
  for (const protocol::RestartTimes& times : restarts) {
    Row& row = rows.emplace_back(Row{strformat("attempt {}", times.attempt)});
    for (const double seconds : {times.finding, times.stopping, times.starting, times.joining,
                                 times.loading, times.first_step})
      row.push_back(strformat("{:.2f}s", seconds));
  }
  return table(rows, {}, screen);
}

std::string charted_metric(const job::StringMap& metrics, const std::string& wanted) {
  if (!wanted.empty() || metrics.contains("loss")) return wanted.empty() ? "loss" : wanted;
  for (const auto& metric : metrics) {
    if (metric.first.find("loss") != std::string::npos) return metric.first;
  }
  return "";
}

}  // namespace

std::string StatusView::draw(const Snapshot& now, const Screen& screen, job::Timestamp time) {
  const job::Status& status = now.job.status;
  std::string text = header(now, screen, time);
  if (status.progress) {
    remember(*status.progress);
    text += progress_lines(*status.progress, status.phase == job::Phase::running, screen);
    text += safety_lines(status) + metric_lines(*status.progress, screen);
  }
  return text + node_table(now, options_.all_nodes, screen) +
         loss_table(status.losses, screen, time) + restart_table(status.restart_seconds, screen) +
         avoided_table(status.avoided_nodes, screen, time) +
         failure_table(status.failures, screen, time);
}

void StatusView::remember(const job::Progress& progress) {
  options_.metric = charted_metric(progress.metrics, options_.metric);
  const auto found = progress.metrics.find(options_.metric);
  if (found == progress.metrics.end()) return;
  // After a restart, training takes the steps since its checkpoint again.
  history_.erase(history_.lower_bound(progress.step), history_.end());
  if (history_.size() == kMaxHistory) {
    std::erase_if(history_, [i = 0](const auto&) mutable { return i++ % 2 == 1; });
  }
  history_[progress.step] = std::strtod(found->second.c_str(), nullptr);
}

std::string StatusView::metric_lines(const job::Progress& progress, const Screen& screen) const {
  std::vector<double> values;
  values.reserve(history_.size());
  for (const auto& sample : history_) values.push_back(sample.second);
  std::string text;
  Row others;
  for (const auto& [name, value] : progress.metrics) {
    if (name != options_.metric || values.size() < 2) {
      others.push_back(harmless_line(strformat("{}={}", name, value)));
      continue;
    }
    const std::string chart = sparkline(values, std::clamp(screen.columns - 30, 10, 60));
    text =
        field(harmless_line(name), screen.paint(Colour::cyan, chart) + " " + harmless_line(value));
  }
  return others.empty() ? text : text + field("Metrics", join(others, "  "));
}

}  // namespace rankwise::cli
