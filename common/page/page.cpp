#include "page/page.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/descriptors.h"
#include "base/errors.h"
#include "base/strformat.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "page/assets.h"
#include "page/timeline.h"

namespace rankwise::page {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : harmless_tail(text, text.size() * 3)) {
    switch (letter) {
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '&': html += "&amp;"; break;
      default: html += letter;
    }
  }
  return html;
}

/// JSON that cannot end the element around it.
std::string as_script(const Json& data) {
  std::string script;
  for (const char letter : data.dump())
    script += letter == '<' ? "\\u003c" : std::string(1, letter);
  return script;
}

std::string duration(double seconds) {
  if (seconds < 120) return strformat("{:.1f} s", seconds);
  if (seconds < 7200) return strformat("{:.1f} min", seconds / 60);
  return strformat("{:.1f} h", seconds / 3600);
}

std::string clock_time(double seconds) {
  constexpr double kYear2200 = 7'258'118'400;
  const std::chrono::seconds whole(std::llround(std::clamp(seconds, 0.0, kYear2200)));
  return format_micro_time(WallTime(whole)).substr(0, 19).replace(10, 1, " ") + " UTC";
}

double total(const std::vector<protocol::Span>& spans) {
  double sum = 0;
  for (const protocol::Span& span : spans) sum += span.to - span.from;
  return sum;
}

std::string headline(const Run& run) {
  std::string html;
  const auto add = [&](const char* name, const std::string& value) {
    html += strformat("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  if (run.step) {
    add("Step", run.total_steps ? strformat("{} of {}", *run.step, *run.total_steps)
                                : std::to_string(*run.step));
  }
  add("Time", duration(run.ended - run.began));
  if (const double stepping = run.work.seconds(); stepping > 0)
    add("Goodput since the first step",
        strformat("{:.1f}%", 100 * run.work.seconds_trained / (stepping + run.seconds_lost)));
  if (!run.history.attempts.empty())
    add("Attempts", std::to_string(std::int64_t{run.history.attempts.back().number} + 1));
  add("Faults", std::to_string(run.history.faults.size()));
  return strformat(
      "<h1>{} <small>{}</small></h1><p>{}</p><p class=note>From {} to {}</p><dl>{}</dl>",
      escaped(run.name), escaped(run.outcome), escaped(run.message), clock_time(run.began),
      clock_time(run.ended), html);
}

std::string time_spent(const Run& run) {
  const protocol::Work& work = run.work;
  const double stepping = work.seconds_trained + work.seconds_repeated;
  const double busy_share = stepping > 0 ? 1 - std::min(work.seconds_waiting / stepping, 1.0) : 0;
  const double requeued = std::min(total(run.history.requeued), run.seconds_lost);
  std::vector<std::pair<const char*, double>> uses{
      {"Training", work.seconds_trained * busy_share},
      {"Repeated steps", work.seconds_repeated * busy_share},
      {"Saves", work.seconds_saving},
      {"Waiting for data", stepping * (1 - busy_share)},
      {"Restarts", run.seconds_lost - requeued + work.seconds_warming_up},
      {"The queue", total(run.history.queued) + requeued}};
  double known = 0;
  for (const auto& use : uses) known += use.second;
  const double whole = std::max({run.ended - run.began, known, 1e-3});
  uses.emplace_back(
      stepping > 0 ? "Starting, stalled or suspended" : "Running, with no steps reported",
      whole - known);
  std::string html = "<h2>Where the time went</h2><table id=time>";
  for (const auto& [name, seconds] : uses) {
    html += strformat(
        "<tr><th>{0}<td>{1}<td>{2:.1f}%<td class=bar><div style=\"width:{2:.2f}%\"></div>", name,
        duration(seconds), 100 * seconds / whole);
  }
  return html + "</table>";
}

std::string quoted_output(const std::string& summary, const std::string& output, bool is_open) {
  return strformat("<details{}><summary>{}</summary><pre>{}</pre></details>",
                   is_open ? " open" : "", summary,
                   output.empty() ? "No output is known." : escaped(output));
}

std::string faults(const Run& run) {
  if (run.history.faults.empty()) return "";
  std::string html = "<h2>Faults</h2><div id=faults>";
  for (const protocol::Fault& fault : std::views::reverse(run.history.faults)) {
    std::string who = fault.rank ? strformat("rank {}", *fault.rank) : "";
    if (!fault.pod.empty()) who += (who.empty() ? "pod " : " in pod ") + fault.pod;
    if (!fault.machine.empty()) who += " on " + fault.machine;
    if (fault.exit_code) who += strformat(", exit code {}", *fault.exit_code);
    html += quoted_output(
        strformat("<b>{}</b> in attempt {} at {}: {}", escaped(fault.reason), fault.attempt,
                  duration(std::max(fault.time - run.began, 0.0)), escaped(who)),
        fault.output, &fault == &run.history.faults.back());
  }
  return html + "</div>";
}

std::string remarks(const Run& run) {
  if (run.history.remarks.empty()) return "";
  std::string html = "<h2>Events</h2><table id=events>";
  for (const protocol::Remark& remark : std::views::reverse(run.history.remarks)) {
    html += strformat("<tr><td>{}<th>{}<td>{}", duration(std::max(remark.time - run.began, 0.0)),
                      escaped(remark.reason), escaped(remark.message));
  }
  return html + "</table>";
}

std::string chart(const char* id, const char* title, const Json& points, const char* otherwise) {
  return strformat("<section><h2>{}</h2>{}</section>", title,
                   points.list().empty()
                       ? strformat("<p class=note>{}</p>", otherwise)
                       : strformat("<div class=chart><canvas id={}></canvas></div>", id));
}

}  // namespace

std::string render(Run run) {
  protocol::fit(run.history);
  // The clocks of the cluster's machines may be ahead of this one's.
  if (!run.history.samples.empty())
    run.ended = std::max(run.ended, run.history.samples.back().time);
  run.ended = std::max(run.ended, run.began);
  const Json data = chart_data(run);
  return strformat(
      "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width\"><meta http-equiv=Content-Security-Policy "
      "content=\"default-src "
      "'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\"><title>{}</title><style>{}"
      "</style>{}<div class=pair>{}{}</div>{}{}{}{}{}<script type=application/json id=data>{}"
      "</script><script>{}</script><script>{}</script></html>\n",
      escaped(run.name), style_sheet(), headline(run),
      chart("loss", "Loss", data["loss"], "No metric with “loss” in its name was reported."),
      chart("pace", "Seconds per step", data["pace"], "Too few steps were reported."),
      chart("timeline", "Attempts and members", data["timeline"], "Nothing has started yet."),
      "<p class=note>Orange attempts ended in a fault, and grey is the queue. A change of green is "
      "a new pod. A red cross marks a loss that is not finite.</p>" +
          time_spent(run),
      faults(run), remarks(run),
      run.history.is_abridged
          ? "<p class=note>To fit, older outputs were shortened, or the oldest items left out.</p>"
          : "",
      as_script(data), chart_library(), chart_script());
}

void write_page(const std::string& path, const std::string& page) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), page)) throw_errno("cannot write " + path);
}

}  // namespace rankwise::page
