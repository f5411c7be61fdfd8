#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "data/order/loader_seed.h"
#include "data/order/loader_state.h"

namespace rankwise::data {

/// Held for as long as the program is inside an iteration.
using Loop = std::shared_ptr<void>;

/// How far a loader's consumer has come, and how long it has waited.
///
/// An iteration that is left after one batch, before any has gone further, is a "look", as in
/// `next(iter(loader))`. It moves the cursor like any other, so that the next look differs. The
/// next iteration undoes it where training would lose by it: if the program has asked for the epoch
/// to count from, if a resumed epoch would be cut short, or if replicas might have drifted apart.
class Cursor {
 public:
  /// Checkpoints hold every cursor that lives; see live_loaders.h. `suggested_seed` replaces the
  /// default, and like that it gives way to a state's.
  explicit Cursor(const OrderIdentity& identity, std::optional<std::uint64_t> suggested_seed = {});
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor();

  const OrderIdentity& identity() const { return identity_; }
  std::uint64_t epoch() const { return position_.epoch; }
  std::uint64_t samples() const { return position_.samples; }
  /// As it was loaded; null once the cursor has moved.
  const Config& progress() const { return position_.progress; }
  /// Of the latest iteration.
  std::uint64_t seed() const { return iteration_seed_; }
  /// Whether this epoch began in a release that wrote states of version 1.
  bool is_upgraded_epoch() const { return upgraded_in_ == position_.epoch; }
  /// How far blends have moved on through their large sources by `epoch`.
  std::uint64_t blend_turn(std::uint64_t epoch) const;
  /// Whether an iteration has started and has not been ended by anything below.
  bool iterating() const { return iterating_; }
  /// Whether, beyond that, the program has yet to leave its loop.
  bool is_in_loop() const { return iterating_ && !loop_.expired(); }
  bool has_started() const { return has_started_; }
  bool was_just_loaded() const { return was_just_loaded_; }
  std::uint64_t batches_delivered() const { return delivered_; }

  /// Moves to the next epoch if the last iteration was abandoned.
  [[nodiscard]] Loop start_epoch();
  /// For a start that failed, so that trying again skips no epoch.
  void cancel_start() { iterating_ = false; }
  /// For each batch. `samples` counts from the epoch's start, and is empty after its last batch.
  void deliver(std::optional<std::uint64_t> samples);
  /// The consumer is being told that the epoch has ended.
  void end_iteration();
  /// Goes back to the epoch's start, and logs why.
  void begin_again(std::string_view reason);

  /// What the program is told, and so where its next iteration will be if this one is a look.
  std::uint64_t announce_epoch();
  void set_epoch(std::uint64_t epoch);
  /// For a dataset that may have changed. Replicas that share it must have the same `selection`.
  void set_dataset(std::optional<std::uint64_t> size, std::uint64_t files, std::uint64_t selection);

  /// For the program, which thereby takes charge of this loader in the save under way.
  Config state_dict();
  /// Throws ConfigError and changes nothing if the state does not fit.
  void load_state_dict(const Config& state);
  /// Until the next move of the program's own, states give the present position.
  void hold_position();
  /// Gives Position::progress for the states that follow. Call it just before each.
  void describe_progress(Config progress) { described_progress_ = std::move(progress); }

  /// Counts a wait for a batch. The agent hears of it with the next delivery, which is a heartbeat.
  void count_wait(std::chrono::nanoseconds waited, bool delivered);
  double wait_seconds() const { return std::chrono::duration<double>(waited_).count(); }

 private:
  friend class LiveLoaders;

  /// Where the cursor stood before any look.
  struct Home {
    Position position;
    int looks = 0;
    bool was_announced = false;
  };

  bool has_only_looked() const { return home_ && home_->looks > 0; }
  bool must_undo_looks() const;
  void count_as_a_pass();
  void move_to(Position position);
  Config state_at(Position position);
  void load(const Config& state);

  OrderIdentity identity_;
  std::uint64_t selection_ = identity_.files;
  LoaderSeed seed_;
  std::uint64_t iteration_seed_ = 0;
  std::optional<std::uint64_t> upgraded_in_;
  /// Guards writes to the position, which a save may read from another thread.
  std::mutex mutex_;
  Position position_;
  std::optional<Position> held_;
  std::optional<Home> home_ = Home();
  Config described_progress_;

  bool has_started_ = false;
  bool was_just_loaded_ = false;
  bool iterating_ = false;
  std::weak_ptr<void> loop_;
  std::uint64_t delivered_ = 0;
  std::chrono::nanoseconds waited_{};
  std::chrono::nanoseconds reported_{};
};

/// Equal for loaders that could take each other's place.
std::uint64_t kind_of(const OrderIdentity& identity);

}  // namespace rankwise::data
