#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace rankwise::protocol {

/// Why a rank failed, as an agent can tell.
enum class FailureReason { error, signal, oom_killed, hang, early_exit, start_error, non_finite };

inline constexpr std::array<std::string_view, 7> kFailureReasons{
    "Error", "Signal", "OOMKilled", "Hang", "EarlyExit", "StartError", "NonFinite"};

constexpr const auto& names_of(FailureReason) { return kFailureReasons; }

constexpr std::string_view name_of(FailureReason reason) {
  return kFailureReasons.at(static_cast<std::size_t>(reason));
}

/// Empty for the other reasons in a job's status, which come from the kubelet or the operator.
constexpr std::optional<FailureReason> failure_reason_named(std::string_view name) {
  for (std::size_t i = 0; i < kFailureReasons.size(); ++i) {
    if (kFailureReasons.at(i) == name) return static_cast<FailureReason>(i);
  }
  return std::nullopt;
}

}  // namespace rankwise::protocol
