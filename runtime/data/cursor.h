#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "rankwise/config.h"

namespace rankwise::data {

/// What a position has meaning for. A state loads only where all of it is equal.
struct OrderIdentity {
  /// Unknown for an iterable dataset.
  std::optional<std::uint64_t> dataset_size;
  std::uint64_t seed = 0;
  bool shuffle = false;
  /// For an iterable dataset, how many copies of it take turns. It matters only in mid-epoch.
  std::optional<int> iterators;
};

/// How far a loader's consumer has come, and how long it has waited.
class Cursor {
 public:
  explicit Cursor(const OrderIdentity& identity) : identity_(identity) {}

  std::uint64_t epoch() const { return epoch_; }
  std::uint64_t samples() const { return samples_; }
  /// Whether an iteration has started and has not been ended by anything below.
  bool iterating() const { return iterating_; }

  /// Moves to the next epoch if the last iteration was abandoned.
  void start_epoch();
  /// `samples` counts from the epoch's start.
  void advance_to(std::uint64_t samples) { samples_ = samples; }
  void finish_epoch();
  void set_epoch(std::uint64_t epoch);
  /// For a dataset that has changed its length.
  void set_dataset_size(std::uint64_t size) { identity_.dataset_size = size; }

  Config state_dict() const;
  /// Throws ConfigError and changes nothing if the state does not fit.
  void load_state_dict(const Config& state);

  /// Counts a wait for a batch. The agent hears of it with the next delivery, which is a heartbeat.
  void count_wait(std::chrono::nanoseconds waited, bool delivered);
  double wait_seconds() const { return std::chrono::duration<double>(waited_).count(); }

 private:
  void move_to(std::uint64_t epoch, std::uint64_t samples);

  OrderIdentity identity_;
  std::uint64_t epoch_ = 0;
  std::uint64_t samples_ = 0;
  bool iterating_ = false;
  std::chrono::nanoseconds waited_{};
  std::chrono::nanoseconds reported_{};
};

}  // namespace rankwise::data
