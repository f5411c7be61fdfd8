#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

/// What a rank tells its agent. These are thread-safe, never block, cost little enough to call for
/// every batch, and do nothing without an agent.
namespace rankwise::heartbeat {

/// `ProcessState::report`. Throws ConfigError for metrics past the limits, with an agent or not.
void send_progress(std::int64_t step, std::optional<std::int64_t> total_steps,
                   const std::map<std::string, double>& metrics);

/// A loader delivered a batch after the consumer had waited this long.
void send_batch_delivered(std::chrono::nanoseconds waited);

/// This rank has waited for the others. A rank that waits least is the one that holds them up.
void send_waited_for_peers(std::chrono::nanoseconds waited);

/// Counts its lifetime as such a wait, on the thread that reports progress.
class PeerWait {
 public:
  PeerWait() = default;
  PeerWait(const PeerWait&) = delete;
  PeerWait& operator=(const PeerWait&) = delete;
  ~PeerWait();

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

/// This rank is alive and doing something slow on purpose, such as saving a checkpoint.
void send_heartbeat();

/// This rank has begun to save a step; or, with none, that save is over.
void send_saving(std::optional<std::int64_t> step);

/// This rank begins to meet the others; it has met them. It may do so several times.
void send_joining();
void send_joined();
/// This attempt goes on from that step.
void send_resumed(std::int64_t step);
/// That step is in storage.
void send_saved(std::int64_t step);
/// That step would survive the loss of any one machine.
void send_safe(std::int64_t step);
/// Empty once there is none.
void send_storage_problem(const std::string& problem);
/// A save or a snapshot held up the training for this long.
void send_time_saving(std::chrono::nanoseconds time);

/// The loss has not been finite since that step, for too long. It last was at `finite_step`.
void send_diverged(std::int64_t step, std::optional<std::int64_t> finite_step);

/// A rank was signalled and this one is giving up its work, so its exit code is no sign of success.
void send_stopping();

/// This rank is about to fail only because another did, so it is not the root cause.
void send_peer_failed();

}  // namespace rankwise::heartbeat
