#include "data/live_loaders.h"

#include <pthread.h>

#include <algorithm>

#include "base/log.h"
#include "data/order/cursor.h"
#include "data/order/mix.h"

namespace rankwise::data {
namespace {

std::uint64_t match_key(const OrderIdentity& identity) {
  return combine(combine(kind_of(identity), identity.files), identity.seed.value_or(~0ULL));
}

}  // namespace

// Never destroyed, because loaders may be. A fork has no loaders that it could save.
LiveLoaders& LiveLoaders::of_process() {
  static LiveLoaders* loaders = [] {
    ::pthread_atfork(nullptr, nullptr, [] { loaders = new LiveLoaders; });
    return new LiveLoaders;
  }();
  return *loaders;
}

void LiveLoaders::add(Cursor& cursor) {
  const std::lock_guard lock(mutex_);
  hand_position_to(cursor);
  const auto is_in_loop = [](const Entry& entry) { return entry.cursor->is_in_loop(); };
  const bool is_training = is_training_ || std::ranges::any_of(entries_, is_in_loop);
  entries_.push_back({.cursor = &cursor, .was_built_in_training = is_training});
}

void LiveLoaders::remove(const Cursor& cursor) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.cursor == &cursor; });
}

void LiveLoaders::note_tracked(const Cursor& cursor) {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) entry.is_tracked |= entry.cursor == &cursor;
}

void LiveLoaders::note_training() {
  const std::lock_guard lock(mutex_);
  is_training_ = true;
}

void LiveLoaders::forget_tracked() {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) entry.is_tracked = false;
}

Config LiveLoaders::save() {
  const std::lock_guard lock(mutex_);
  const bool has_main_loader = std::ranges::any_of(
      entries_, [](const Entry& entry) { return entry.is_tracked || entry.cursor->is_in_loop(); });
  Config::List loaders;
  for (const Entry& entry : entries_) {
    if (entry.is_tracked) continue;
    if (Config described = describe(entry, has_main_loader); !described.is_null()) {
      loaders.push_back(std::move(described));
    }
  }
  loaders.insert(loaders.end(), waiting_.begin(), waiting_.end());
  return {{"seeds", save_seed_series()}, {"untracked", std::move(loaders)}};
}

Config LiveLoaders::describe(const Entry& entry, bool has_main_loader) {
  Cursor& cursor = *entry.cursor;
  Config described{{"kind", match_key(cursor.identity())}};
  if (!cursor.has_started()) return entry.was_built_in_training ? Config() : described;
  std::unique_lock lock(cursor.mutex_);
  Position position = cursor.held_.value_or(cursor.position_);
  // An evaluation that was left early goes on to its next epoch. But if nothing else is training,
  // this is the loop that the program left in order to save.
  const bool was_left = cursor.iterating() && !cursor.is_in_loop() && has_main_loader;
  lock.unlock();
  if (was_left) position = {position.epoch + 1};
  return described.set("late", entry.was_built_in_training && position.samples == 0)
      .set("left", was_left)
      .set("state", cursor.state_at(std::move(position)));
}

void LiveLoaders::restore(const Config& saved) {
  if (saved.is_null()) return;
  const std::lock_guard lock(mutex_);
  restore_seed_series(saved["seeds"]);
  waiting_ = saved["untracked"].list();
  for (const Entry& entry : entries_) {
    if (!entry.is_tracked) hand_position_to(*entry.cursor);
  }
  std::erase_if(waiting_, [](const Config& loader) { return loader.get("late", false); });
}

void LiveLoaders::hand_position_to(Cursor& cursor) {
  const auto found = std::ranges::find(waiting_, match_key(cursor.identity()), [](const Config& c) {
    return c.get<std::uint64_t>("kind");
  });
  if (found == waiting_.end()) return;
  const Config loader = std::move(*found);
  waiting_.erase(found);
  if (!loader.contains("state")) return;
  cursor.load(loader["state"]);
  if (loader.get<bool>("left")) cursor.home_.reset();
  if (cursor.samples() == 0) return;
  log_info("a loader that is not tracked resumes at sample {} of epoch {}", cursor.samples(),
           cursor.epoch());
}

}  // namespace rankwise::data
