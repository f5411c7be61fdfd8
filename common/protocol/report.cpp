#include "protocol/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "base/strformat.h"
#include "base/text.h"
#include "protocol/heartbeat_page.h"
#include "protocol/report_json.h"

namespace rankwise::protocol {
namespace {

// Readers ignore keys that they do not know, so only a change of meaning raises this.
constexpr int kVersion = 1;
constexpr std::size_t kMaxEncodedBytes = 65536;
constexpr std::size_t kMaxReasonBytes = 32;
// Leaves a reader room to add to a count.
constexpr int kMaxCount = 1'000'000'000;
constexpr double kMaxSeconds = 1e10;
constexpr std::int64_t kLastSecondOfYear9999 = 253'402'300'799;
constexpr std::int64_t kMaxStep = std::numeric_limits<std::int64_t>::max();

// A container's share of the termination messages in a pod of 24.
constexpr std::size_t kNeverCutBytes = 512;
constexpr std::string_view kBriefBegins = R"({"brief":[)";
constexpr std::string_view kBriefEnds = R"(,"end"],)";

// In the order of Outcome.
constexpr std::array<std::string_view, 7> kOutcomes{"waiting",  "running", "completed", "failed",
                                                    "recreate", "stopped", "peerLost"};

template <class T>
void set_if_known(Config& json, const char* key, const std::optional<T>& value) {
  if (value) json.set(key, *value);
}

template <class T>
T get_up_to(const Config& json, std::string_view key, T max) {
  const T value = json.get<T>(key);
  if (value < 0 || value > max) throw ConfigError(strformat("{} is out of range", key));
  return value;
}

template <class T>
std::optional<T> find_up_to(const Config& json, std::string_view key, T max) {
  return json.contains(key) ? std::optional(get_up_to(json, key, max)) : std::nullopt;
}

std::string one_line(const std::string& text, std::size_t max_bytes) {
  std::string line = harmless_tail(text, max_bytes);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

Config to_json(const Report& report) {
  Config::List failures;
  for (const Failure& failure : report.failures) failures.push_back(failure_to_json(failure));
  Config json{{"rankwiseReport", kVersion},
              {"outcome", kOutcomes.at(static_cast<std::size_t>(report.outcome))},
              {"attempt", report.attempt},
              {"restarts", report.restarts},
              {"secondsLost", report.seconds_lost},
              {"failures", failures}};
  set_if_known(json, "lostNode", report.lost_node);
  set_if_known(json, "saveCutShort", report.save_cut_short);
  if (report.progress) json.set("progress", progress_to_json(*report.progress));
  if (report.is_backing_off) json.set("backingOff", true);
  if (report.never_joined) json.set("neverJoined", true);
  if (!report.last_output.empty()) json.set("lastOutput", report.last_output);
  return json;
}

std::string dump(Report report) {
  std::string whole = to_json(report).dump();
  if (whole.size() <= kNeverCutBytes) return whole;
  if (report.failures.size() > 1) report.failures = {report.failures.back()};
  for (Failure& failure : report.failures) failure.log_tail.clear();
  report.progress.reset();
  report.last_output.clear();
  return strformat("{}{}{}{}", kBriefBegins, to_json(report).dump(), kBriefEnds, whole.substr(1));
}

Report report_from_json(const Config& json) {
  const auto* outcome = std::ranges::find(kOutcomes, json.get<std::string>("outcome"));
  if (json.get<int>("rankwiseReport") != kVersion || outcome == kOutcomes.end()) {
    throw ConfigError("the report is of another version");
  }
  Report report{.outcome = static_cast<Outcome>(outcome - kOutcomes.begin()),
                .attempt = get_up_to(json, "attempt", kMaxCount),
                .restarts = get_up_to(json, "restarts", kMaxCount),
                .lost_node = find_up_to(json, "lostNode", kMaxCount),
                .seconds_lost = get_up_to(json, "secondsLost", kMaxSeconds),
                .save_cut_short = find_up_to(json, "saveCutShort", kMaxStep),
                .is_backing_off = json.get("backingOff", false),
                .never_joined = json.get("neverJoined", false),
                .last_output = harmless_tail(json.get("lastOutput", ""), kMaxLogTailBytes)};
  const Config::List& failures = json["failures"].list();
  for (std::size_t i = failures.size() - std::min(failures.size(), kMaxFailures);
       i < failures.size(); ++i) {
    report.failures.push_back(failure_from_json(failures[i]));
  }
  if (json.contains("progress")) report.progress = progress_from_json(json["progress"]);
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
  if (std::ranges::any_of(report.failures, shorten, &Failure::log_tail)) return true;
  if (shorten(report.last_output)) return true;
  if (report.progress) {
    report.progress.reset();
    return true;
  }
  if (report.failures.empty()) return false;
  report.failures.erase(report.failures.begin());
  return true;
}

}  // namespace

Config failure_to_json(const Failure& failure) {
  Config json{{"attempt", failure.attempt},  {"nodeRank", failure.node_rank},
              {"reason", failure.reason},    {"exitCode", failure.exit_code},
              {"logTail", failure.log_tail}, {"time", failure.time}};
  set_if_known(json, "rank", failure.rank);
  return json;
}

Failure failure_from_json(const Config& json) {
  return {.attempt = get_up_to(json, "attempt", kMaxCount),
          .rank = find_up_to(json, "rank", kMaxCount),
          .node_rank = get_up_to(json, "nodeRank", kMaxCount),
          .reason = one_line(json.get<std::string>("reason"), kMaxReasonBytes),
          .exit_code = get_up_to(json, "exitCode", 255),
          .log_tail = harmless_tail(json.get<std::string>("logTail"), kMaxLogTailBytes),
          .time = get_up_to(json, "time", kLastSecondOfYear9999)};
}

Config progress_to_json(const Progress& progress) {
  Config::Map metrics;
  for (const auto& [name, value] : progress.metrics) {
    // JSON has no NaN, and a loss that became one is worth showing.
    metrics[name] = std::isfinite(value) ? Config(value) : Config(strformat("{}", value));
  }
  Config json{{"step", progress.step}, {"metrics", metrics}};
  set_if_known(json, "totalSteps", progress.total_steps);
  set_if_known(json, "slowestRank", progress.slowest_rank);
  set_if_known(json, "dataWaitShare", progress.data_wait_share);
  if (progress.seconds_left) json.set("secondsLeft", std::min(*progress.seconds_left, kMaxSeconds));
  return json;
}

Progress progress_from_json(const Config& json) {
  Progress progress{.step = get_up_to(json, "step", kMaxStep),
                    .total_steps = find_up_to(json, "totalSteps", kMaxStep),
                    .seconds_left = find_up_to(json, "secondsLeft", kMaxSeconds),
                    .slowest_rank = find_up_to(json, "slowestRank", kMaxCount),
                    .data_wait_share = find_up_to(json, "dataWaitShare", 1.0)};
  for (const auto& [name, value] : json["metrics"].map()) {
    if (progress.metrics.size() == kMaxMetrics) break;
    progress.metrics[one_line(name, kMaxMetricNameBytes)] =
        value.is_string() ? std::strtod(value.as<std::string>().c_str(), nullptr)
                          : value.as<double>();
  }
  return progress;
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
