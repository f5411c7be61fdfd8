#include "data/cursor.h"

#include <utility>

#include "base/log.h"
#include "data/limits.h"
#include "protocol/heartbeat.h"

namespace rankwise::data {
namespace {

constexpr int kStateVersion = 1;

void require_same(const char* key, const Config& stored, const Config& ours) {
  if (stored.at(key) != ours.at(key)) {
    throw ConfigError(strformat("its {} is {:.80}, but this loader's is {}", key,
                                stored.at(key).dump(), ours.at(key).dump()));
  }
}

std::uint64_t read_count(const Config& state, const char* key, std::uint64_t max) {
  return require_between<std::uint64_t>(key, state.get<std::uint64_t>(key), 0, max);
}

void warn_of_other_turns(const Config& state, int iterators) {
  const int saved = state.get("iterators", iterators);
  if (saved == iterators) return;
  log_warning(
      "an iterable dataset was read by {} workers and resumes with {}, so the rest of this epoch "
      "may repeat or miss samples",
      saved, iterators);
}

}  // namespace

void Cursor::start_epoch() {
  if (iterating_) finish_epoch();
  iterating_ = true;
}

void Cursor::finish_epoch() { move_to(epoch_ + 1, 0); }

void Cursor::set_epoch(std::uint64_t epoch) {
  require_between<std::uint64_t>("epoch", epoch, 0, kMaxCount);
  // A resumed loop calls this with the epoch that it has just loaded.
  move_to(epoch, !iterating_ && epoch == epoch_ ? samples_ : 0);
}

void Cursor::move_to(std::uint64_t epoch, std::uint64_t samples) {
  epoch_ = epoch;
  samples_ = samples;
  iterating_ = false;
}

Config Cursor::state_dict() const {
  Config state{
      {"version", kStateVersion},
      {"epoch", epoch_},
      {"samples", samples_},
      {"dataset_size", identity_.dataset_size ? Config(*identity_.dataset_size) : Config()},
      {"seed", identity_.seed},
      {"shuffle", identity_.shuffle}};
  if (identity_.iterators) state.set("iterators", *identity_.iterators);
  return state;
}

void Cursor::load_state_dict(const Config& state) {
  try {
    const Config ours = state_dict();
    for (const char* key : {"version", "dataset_size", "seed", "shuffle"}) {
      require_same(key, state, ours);
    }
    const std::uint64_t samples = read_count(state, "samples", kMaxCount);
    const std::uint64_t epoch = read_count(state, "epoch", kMaxCount);
    if (samples > 0 && identity_.iterators) warn_of_other_turns(state, *identity_.iterators);
    move_to(epoch, samples);
  } catch (const ConfigError& error) {
    throw ConfigError(strformat("cannot load this loader state: {}", error.what()));
  }
}

void Cursor::count_wait(std::chrono::nanoseconds waited, bool delivered) {
  waited_ += waited;
  if (delivered) protocol::send_batch_delivered(waited_ - std::exchange(reported_, waited_));
}

}  // namespace rankwise::data
