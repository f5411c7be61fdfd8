#include "job/status.h"

#include <algorithm>
#include <array>
#include <concepts>

namespace rankwise::job {
namespace {

constexpr std::array<std::string_view, 6> kPhases{"Pending",   "Running",   "Restarting",
                                                  "Suspended", "Succeeded", "Failed"};
constexpr std::array<std::string_view, 4> kSetStates{"Creating", "Created", "Ending", "Ended"};

// Each record lists its fields once, for both reading and writing.
template <class T, class Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

void fields(Is<Failure> auto& failure, auto&& visit) {
  visit("attempt", failure.attempt);
  visit("rank", failure.rank);
  visit("podName", failure.pod_name);
  visit("nodeName", failure.node_name);
  visit("reason", failure.reason);
  visit("exitCode", failure.exit_code);
  visit("logTail", failure.log_tail);
  visit("time", failure.time);
}

void fields(Is<Progress> auto& progress, auto&& visit) {
  visit("step", progress.step);
  visit("totalSteps", progress.total_steps);
  visit("metrics", progress.metrics);
  visit("secondsLeft", progress.seconds_left);
  visit("slowestRank", progress.slowest_rank);
  visit("dataWaitPercent", progress.data_wait_percent);
}

void fields(Is<SaveCutShort> auto& save, auto&& visit) {
  visit("attempt", save.attempt);
  visit("step", save.step);
  visit("time", save.time);
}

void fields(Is<NodeFailures> auto& node, auto&& visit) {
  visit("nodeName", node.node_name);
  visit("count", node.count);
}

void fields(Is<Condition> auto& condition, auto&& visit) {
  visit("type", condition.type);
  visit("reason", condition.reason);
  visit("message", condition.message);
  visit("lastTransitionTime", condition.since);
}

void fields(Is<SetRecord> auto& set, auto&& visit) {
  visit("number", set.number);
  visit("state", set.state);
  visit("nodes", set.nodes);
  visit("specHash", set.spec_hash);
  visit("firstAttempt", set.first_attempt);
  visit("restartsBefore", set.restarts_before);
  visit("restartLimit", set.restart_limit);
  visit("secondsLostBefore", set.seconds_lost_before);
  visit("gang", set.gang);
  visit("kueue", set.kueue);
  visit("setbacks", set.setbacks);
  visit("unexplainedLosses", set.unexplained_losses);
  visit("stepBefore", set.step_before);
  visit("runningSince", set.running_since);
  visit("partialSince", set.partial_since);
  visit("exitingSince", set.exiting_since);
  visit("lostSince", set.lost_since);
  visit("retryTime", set.retry_time);
}

void fields(Is<Status> auto& status, auto&& visit) {
  visit("conditions", status.conditions);
  visit("phase", status.phase);
  visit("message", status.message);
  visit("launch", status.launch);
  visit("attempt", status.attempt);
  visit("restarts", status.restarts);
  visit("disruptions", status.disruptions);
  visit("nodes", status.nodes);
  visit("readyNodes", status.ready_nodes);
  visit("selector", status.selector);
  visit("startTime", status.start_time);
  visit("completionTime", status.completion_time);
  visit("observedGeneration", status.observed_generation);
  visit("secondsLost", status.seconds_lost);
  visit("failures", status.failures);
  visit("progress", status.progress);
  visit("saveCutShort", status.save_cut_short);
  visit("nodeFailures", status.node_failures);
  visit("set", status.set);
}

template <class T>
constexpr bool kIsOptional = false;
template <class T>
constexpr bool kIsOptional<std::optional<T>> = true;
template <class T>
constexpr bool kIsVector = false;
template <class T>
constexpr bool kIsVector<std::vector<T>> = true;

constexpr const auto& names_of(Phase) { return kPhases; }
constexpr const auto& names_of(SetState) { return kSetStates; }

/// Null for what is left out.
template <class T>
Json encode(const T& value) {
  if constexpr (kIsOptional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (kIsVector<T>) {
    Json::List list;
    for (const auto& item : value) list.push_back(encode(item));
    return list.empty() ? Json() : Json(std::move(list));
  } else if constexpr (std::same_as<T, std::string>) {
    return value.empty() ? Json() : Json(value);
  } else if constexpr (std::same_as<T, StringMap>) {
    return value.empty() ? Json() : to_json(value);
  } else if constexpr (std::same_as<T, Timestamp>) {
    return format_timestamp(value);
  } else if constexpr (std::is_enum_v<T>) {
    return names_of(value).at(static_cast<std::size_t>(value));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    Json object = Json::Map();
    fields(value, [&](const char* key, const auto& field) { put(object, {key}, encode(field)); });
    if constexpr (std::same_as<T, Condition>) object.set("status", value.holds ? "True" : "False");
    return object;
  }
}

template <class T>
void decode(const Json& json, T& value) {
  if (json.is_null()) return;
  if constexpr (kIsOptional<T>) {
    decode(json, value.emplace());
  } else if constexpr (kIsVector<T>) {
    if (!json.is_list()) return;
    for (const Json& item : json.list()) decode(item, value.emplace_back());
  } else if constexpr (std::same_as<T, std::string>) {
    if (json.is_string()) value = json.as<std::string>();
  } else if constexpr (std::same_as<T, StringMap>) {
    value = string_map_of(json);
  } else if constexpr (std::same_as<T, Timestamp>) {
    value = timestamp_of(json).value_or(Timestamp());
  } else if constexpr (std::is_enum_v<T>) {
    const auto& names = names_of(value);
    const auto found = std::ranges::find(names, json.is_string() ? json.as<std::string>() : "");
    if (found != names.end()) value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, bool>) {
    value = is_true(json);
  } else if constexpr (std::same_as<T, double>) {
    value = double_of(json);
  } else if constexpr (std::same_as<T, int>) {
    value = int_of(json).value_or(0);
  } else if constexpr (std::same_as<T, std::int64_t>) {
    value = long_of(json).value_or(0);
  } else {
    fields(value, [&](const char* key, auto& field) { decode(member(json, key), field); });
    if constexpr (std::same_as<T, Condition>) value.holds = text_at(json, "status") == "True";
  }
}

}  // namespace

std::string_view name_of(Phase phase) { return kPhases.at(static_cast<std::size_t>(phase)); }

std::string_view Status::reason() const {
  const auto found = std::ranges::find(conditions, "Running", &Condition::type);
  return found == conditions.end() ? std::string_view() : found->reason;
}

Status parse_status(const Json& json) {
  Status status;
  decode(json, status);
  return status;
}

Json to_json(const Status& status) {
  Json json = encode(status);
  if (status.progress && status.progress->seconds_left) {
    const std::chrono::seconds left(*status.progress->seconds_left);
    put(json, {"progress", "timeLeft"}, format_duration(left));
  }
  return json;
}

}  // namespace rankwise::job
