#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// How heartbeat.h reaches an agent. A rank keeps one page of shared memory up to date, which costs
/// no system call and survives its death. It passes the page's descriptor once, to each local
/// socket named in kAgentSocketsVariable, so a launcher in between does no harm.
namespace rankwise::protocol {

/// Names separated by commas: there are several when one agent runs under another.
inline constexpr const char* kAgentSocketsVariable = "RANKWISE_AGENT_SOCKETS";

inline constexpr std::size_t kMaxMetrics = 16;
inline constexpr std::size_t kMaxMetricNameBytes = 55;

/// The agent comes from the operator's image and the runtime from the user's, so their releases
/// differ: add fields only at the end. Times are nanoseconds on the steady clock.
struct HeartbeatPage {
  static constexpr std::uint32_t kVersion = 1;
  static constexpr std::int64_t kUnknown = -1;

  struct Metric {
    std::array<char, kMaxMetricNameBytes + 1> name{};
    double value = 0;
  };

  std::uint32_t version = kVersion;
  /// Odd while the rank is writing.
  std::uint32_t sequence = 0;
  std::int64_t rank = kUnknown;
  /// The first report or batch. From then on, output no longer counts as progress.
  std::int64_t first_beat_at = kUnknown;
  std::int64_t last_beat_at = kUnknown;
  std::int64_t peer_failed_at = kUnknown;
  /// Since the first beat; unknown without a loader.
  std::int64_t waited_for_data = kUnknown;
  std::int64_t step = kUnknown;
  std::int64_t total_steps = kUnknown;
  std::uint64_t metric_count = 0;
  std::array<Metric, kMaxMetrics> metrics{};
  /// Of a save that has begun and does not count yet.
  std::int64_t saving_step = kUnknown;
  /// When should_stop() last said yes.
  std::int64_t stopped_at = kUnknown;
  /// The step after which this attempt began.
  std::int64_t first_step = kUnknown;
  /// How long saves and snapshots have held up the training.
  std::int64_t time_saving = 0;
  /// As in Safety.
  std::int64_t saved_step = kUnknown;
  std::int64_t safe_step = kUnknown;
  std::array<char, 256> storage_problem{};
  /// As in Divergence, once the loss has not been finite for too long.
  std::int64_t diverged_step = kUnknown;
  std::int64_t unsound_from = kUnknown;
  /// When this rank turned to the others, had met them, had resumed, and reported a new step.
  std::int64_t joining_at = kUnknown;
  std::int64_t joined_at = kUnknown;
  std::int64_t resumed_at = kUnknown;
  std::int64_t stepped_at = kUnknown;
  /// In collectives, and between the last gradient and the optimizer's step.
  std::int64_t waited_for_peers = kUnknown;
  /// The step that was reported at `stepped_at`.
  std::int64_t first_new_step = kUnknown;
};

}  // namespace rankwise::protocol
