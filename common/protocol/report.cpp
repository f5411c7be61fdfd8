#include "protocol/report.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/seconds.h"
#include "base/strformat.h"
#include "base/text.h"
#include "protocol/heartbeat_page.h"
#include "protocol/report_json.h"

namespace rankwise::protocol {
namespace {

// Only a change of meaning raises this.
constexpr int kVersion = 1;
constexpr std::size_t kMaxEncodedBytes = 65536;
// Leaves a reader room to add to a count.
constexpr int kMaxCount = 1'000'000'000;
constexpr double kMaxSeconds = 1e10;
constexpr std::int64_t kLastSecondOfYear9999 = 253'402'300'799;
constexpr std::int64_t kMaxStep = std::numeric_limits<std::int64_t>::max();

// A container's share of the termination messages in a pod of 24.
constexpr std::size_t kNeverCutBytes = 512;
constexpr std::string_view kBriefBegins = R"({"brief":[)";
constexpr std::string_view kBriefEnds = R"(,"end"],)";

template <class T>
void require_up_to(const char* key, std::optional<std::type_identity_t<T>> value, T max) {
  if (value && !(*value >= 0 && *value <= max))
    throw ConfigError(strformat("{} is out of range", key));
}

Json to_json(const Report& report) { return write_json(report).set("rankwiseReport", kVersion); }

std::string dump(Report report) {
  std::string whole = to_json(report).dump();
  if (whole.size() <= kNeverCutBytes) return whole;
  if (report.failures.size() > 1) report.failures = {report.failures.back()};
  for (Failure& failure : report.failures) failure.log_tail.clear();
  report.progress.reset();
  report.last_restart.reset();
  report.samples.clear();
  report.last_output.clear();
  return strformat("{}{}{}{}", kBriefBegins, to_json(report).dump(), kBriefEnds, whole.substr(1));
}

Report report_from_json(const Json& json) {
  if (json.get<int>("rankwiseReport") != kVersion || !json.contains("outcome")) {
    throw ConfigError("the report is of another version");
  }
  Report report;
  read_json(json, report);
  return report;
}

/// Drops what matters least. False when only the counts are left.
bool shrink(Report& report, std::size_t excess_bytes) {
  const auto shorten = [&](std::string& tail) {
    if (tail.empty()) return false;
    // A byte may take two in JSON.
    tail = harmless_tail(tail, tail.size() - std::min(tail.size(), (excess_bytes + 1) / 2));
    return true;
  };
  if (!report.samples.empty()) {
    report.samples.erase(report.samples.begin(),
                         report.samples.begin() + (std::ssize(report.samples) + 1) / 2);
    return true;
  }
  if (report.presence &&
      std::ranges::any_of(report.presence->absent, shorten, &Absence::last_output))
    return true;
  if (std::ranges::any_of(report.failures, shorten, &Failure::log_tail)) return true;
  if (shorten(report.last_output)) return true;
  if (report.progress || report.last_restart) {
    report.progress.reset();
    report.last_restart.reset();
    return true;
  }
  if (report.failures.empty()) return false;
  report.failures.erase(report.failures.begin());
  return true;
}

}  // namespace

void check_bounds(Failure& failure) {
  require_up_to("attempt", failure.attempt, kMaxCount);
  require_up_to("rank", failure.rank, kMaxCount);
  require_up_to("nodeRank", failure.node_rank, kMaxCount);
  require_up_to("exitCode", failure.exit_code, 255);
  require_up_to("time", failure.time, kLastSecondOfYear9999);
  failure.log_tail = harmless_tail(failure.log_tail, kMaxLogTailBytes);
  if (!failure.divergence) return;
  failure.divergence->attempt = failure.attempt;
  require_up_to("step", failure.divergence->step, kMaxStep);
  require_up_to("unsoundFrom", failure.divergence->unsound_from, kMaxStep);
}

Work Work::plus(std::int64_t first_step, std::int64_t step, double elapsed, double saving,
                double waiting) const {
  if (step <= first_step) return *this;
  const double stepping = std::max(elapsed - saving, 0.0);
  const double repeated =
      stepping * static_cast<double>(std::clamp(highest_step, first_step, step) - first_step) /
      static_cast<double>(step - first_step);
  return {std::max(highest_step, step),
          to_the_millisecond(seconds_trained + stepping - repeated),
          to_the_millisecond(seconds_repeated + repeated),
          to_the_millisecond(seconds_saving + elapsed - stepping),
          to_the_millisecond(seconds_waiting + std::clamp(waiting, 0.0, stepping)),
          seconds_warming_up};
}

void Work::add_warm_up(double seconds) {
  seconds_warming_up = to_the_millisecond(seconds_warming_up + seconds);
}

void Work::merge(const Work& other) {
  const std::int64_t highest = std::max(highest_step, other.highest_step);
  if (other.seconds() > seconds()) *this = other;
  highest_step = highest;
}

void check_bounds(Safety& safety) {
  require_up_to("savedStep", safety.saved_step, kMaxStep);
  require_up_to("safeStep", safety.safe_step, kMaxStep);
  safety.storage_problem = one_line(harmless_tail(safety.storage_problem, 256));
}

void check_bounds(Work& work) {
  require_up_to("highestStep", work.highest_step, kMaxStep);
  for (const double seconds : {work.seconds_trained, work.seconds_repeated, work.seconds_saving,
                               work.seconds_waiting, work.seconds_warming_up})
    require_up_to("work", seconds, kMaxSeconds);
}

void check_bounds(Progress& progress) {
  if (progress.seconds_left > kMaxSeconds) progress.seconds_left = kMaxSeconds;
  require_up_to("step", progress.step, kMaxStep);
  require_up_to("totalSteps", progress.total_steps, kMaxStep);
  require_up_to("secondsLeft", progress.seconds_left, kMaxSeconds);
  require_up_to("slowestRank", progress.slowest_rank, kMaxCount);
  require_up_to("stalledSince", progress.stalled_since, kLastSecondOfYear9999);
  require_up_to("dataWaitShare", progress.data_wait_share, 1.0);
  for (const auto& [name, value] : std::exchange(progress.metrics, {})) {
    if (progress.metrics.size() == kMaxMetrics) break;
    progress.metrics[one_line(harmless_tail(name, kMaxMetricNameBytes))] = value;
  }
}

void check_bounds(Sample& sample) {
  require_up_to("t", sample.time, static_cast<double>(kLastSecondOfYear9999));
  require_up_to("a", sample.attempt, kMaxCount);
  require_up_to("step", sample.step, kMaxStep);
  require_up_to("pace", sample.seconds_per_step, kMaxSeconds);
}

void check_bounds(Presence& presence) {
  require_up_to("absent", presence.absent.size(), kMaxAbsences);
  require_up_to("readySpares", presence.ready_spares.size(),
                std::size_t{kMaxSpares + 2 * kMaxElasticNodes});
  require_up_to("pauseSeconds", presence.pause_seconds, kMaxSeconds);
  for (Absence& absence : presence.absent) {
    absence.last_output = harmless_tail(absence.last_output, kMaxLastWordsBytes);
    require_up_to("unheard", absence.unheard_seconds, kMaxSeconds);
    require_up_to("silent", absence.silent_seconds, kMaxSeconds);
  }
}

void check_bounds(Report& report) {
  require_up_to("operatorCharges", report.operator_charges, kMaxCount);
  require_up_to("attempt", report.attempt, kMaxCount);
  require_up_to("restarts", report.restarts, kMaxCount);
  require_up_to("lostNode", report.lost_node, kMaxCount);
  require_up_to("secondsLost", report.seconds_lost, kMaxSeconds);
  require_up_to("samples", report.samples.size(), kMaxReportedSamples);
  if (report.code) require_up_to("code", report.code->attempt, kMaxCount);
  require_up_to("saveCutShort", report.save_cut_short, kMaxStep);
  report.last_output = harmless_tail(report.last_output, kMaxLogTailBytes);
  std::vector<Failure>& failures = report.failures;
  if (failures.size() > kMaxFailures)
    failures.erase(failures.begin(), failures.end() - kMaxFailures);
}

std::string encode_report(const Report& report, std::size_t max_bytes) {
  Report fitted = report;
  while (true) {
    std::string text = dump(fitted);
    if (text.size() <= max_bytes) return text;
    if (!shrink(fitted, text.size() - max_bytes)) {
      throw ConfigError(strformat("no report fits in {} bytes", max_bytes));
    }
  }
}

std::optional<Report> decode_report(std::string_view text) {
  if (text.size() > kMaxEncodedBytes) return std::nullopt;
  try {
    return report_from_json(Config::parse(text));
  } catch (const ConfigError&) {
    const std::size_t end = text.find(kBriefEnds);
    if (!text.starts_with(kBriefBegins) || end == text.npos) return std::nullopt;
    return decode_report(text.substr(kBriefBegins.size(), end - kBriefBegins.size()));
  }
}

}  // namespace rankwise::protocol
