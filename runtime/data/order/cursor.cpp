#include "data/order/cursor.h"

#include <utility>

#include "base/log.h"
#include "data/limits.h"
#include "data/live_loaders.h"
#include "data/order/mix.h"
#include "rankwise/process_state.h"
#include "state/heartbeat.h"
#include "state/shared_reads.h"

namespace rankwise::data {
namespace {

/// A program that takes more than this is drawing its training batches that way.
constexpr int kMaxLooks = 4;

bool is_shared(const OrderIdentity& identity) {
  return identity.splits && ProcessState().world_size() > 1;
}

}  // namespace

std::uint64_t kind_of(const OrderIdentity& identity) {
  return combine(combine(identity.dataset_size.value_or(~0ULL), identity.shuffle), identity.splits);
}

Cursor::Cursor(const OrderIdentity& identity, std::optional<std::uint64_t> suggested_seed)
    : identity_(identity),
      seed_(identity.seed ? identity.seed : suggested_seed, kind_of(identity), identity.splits) {
  LiveLoaders::of_process().add(*this);
}

Cursor::~Cursor() { LiveLoaders::of_process().remove(*this); }

std::uint64_t Cursor::blend_turn(std::uint64_t epoch) const {
  return epoch - std::min(epoch, upgraded_in_.value_or(0));
}

Loop Cursor::start_epoch() {
  if (must_undo_looks()) {
    move_to(home_->position);
  } else if (iterating_) {
    move_to({epoch() + 1});
  }
  if (home_ && (home_->was_announced || ++home_->looks > kMaxLooks)) home_.reset();
  Loop loop = std::make_shared<char>();
  iteration_seed_ = seed_.borrow(loop);
  loop_ = loop;
  held_.reset();
  delivered_ = 0;
  was_just_loaded_ = false;
  has_started_ = iterating_ = true;
  return loop;
}

bool Cursor::must_undo_looks() const {
  if (!has_only_looked()) return false;
  const bool may_be_alone =
      iterating_ && home_->looks == 1 && identity_.shuffle && is_shared(identity_);
  return home_->was_announced || home_->position.samples > 0 || may_be_alone;
}

void Cursor::deliver(std::optional<std::uint64_t> samples) {
  if (++delivered_ == 2) count_as_a_pass();
  // Loops that count their batches never ask for the end, so a resumed epoch's last is no look.
  if (!samples && position_.samples > 0) home_.reset();
  move_to(samples ? Position{epoch(), *samples} : Position{epoch() + 1});
  iterating_ = samples.has_value();
}

void Cursor::end_iteration() {
  if (loop_.expired()) return;
  loop_.reset();
  if (iterating_) move_to({epoch() + 1});
  home_.reset();
  seed_.keep();
  if (is_shared(identity_)) finish_shared_read({*identity_.dataset_size, identity_.shuffle});
}

void Cursor::count_as_a_pass() {
  home_.reset();
  seed_.keep();
  LiveLoaders::of_process().note_training();
  if (is_shared(identity_)) {
    begin_shared_read({*identity_.dataset_size, identity_.shuffle}, seed(), epoch(), selection_);
  }
}

void Cursor::begin_again(std::string_view reason) {
  log_warning("epoch {} begins again after {} samples, so that none is skipped: {}", epoch(),
              samples(), reason);
  move_to({epoch()});
  iterating_ = true;
}

std::uint64_t Cursor::announce_epoch() {
  // The loop over an epoch of one batch is not yet a look.
  if (!has_only_looked() || (!iterating_ && !loop_.expired()))
    return held_.value_or(position_).epoch;
  home_->was_announced = true;
  return home_->position.epoch;
}

void Cursor::set_epoch(std::uint64_t epoch) {
  require_between<std::uint64_t>("epoch", epoch, 0, kMaxCount);
  // A resumed loop calls this with the epoch that it has just loaded.
  Position position = has_only_looked() ? home_->position : position_;
  const bool has_moved = iterating_ && delivered_ > 0 && !has_only_looked();
  if (position.samples > 0 && (has_moved || epoch != position.epoch)) position = {};
  position.epoch = epoch;
  if (home_) home_ = {position};
  held_.reset();
  loop_.reset();
  move_to(std::move(position));
}

void Cursor::set_dataset(std::optional<std::uint64_t> size, std::uint64_t files,
                         std::uint64_t selection) {
  selection_ = selection;
  identity_.dataset_size = size;
  identity_.files = files;
}

void Cursor::move_to(Position position) {
  const std::lock_guard lock(mutex_);
  position_ = std::move(position);
  iterating_ = false;
}

Config Cursor::state_dict() {
  LiveLoaders::of_process().note_tracked(*this);
  return state_at(held_.value_or(position_));
}

Config Cursor::state_at(Position position) {
  if (position.progress.is_null()) position.progress = described_progress_;
  return encode({std::move(position), seed_.keep(), upgraded_in_}, identity_);
}

void Cursor::load_state_dict(const Config& state) {
  load(state);
  LiveLoaders::of_process().note_tracked(*this);
}

void Cursor::load(const Config& state) {
  const LoaderState loaded = decode_loader_state(state, identity_);
  seed_.adopt(loaded.seed);
  upgraded_in_ = loaded.upgraded_in;
  home_ = {loaded.position};
  held_.reset();
  loop_.reset();
  has_started_ = was_just_loaded_ = true;
  move_to(loaded.position);
}

void Cursor::hold_position() {
  const std::lock_guard lock(mutex_);
  held_ = position_;
}

void Cursor::count_wait(std::chrono::nanoseconds waited, bool delivered) {
  waited_ += waited;
  if (delivered) heartbeat::send_batch_delivered(waited_ - std::exchange(reported_, waited_));
}

}  // namespace rankwise::data
