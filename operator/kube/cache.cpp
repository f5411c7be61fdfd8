#include "kube/cache.h"

#include <charconv>

#include "base/log.h"

// The cache has two sources: the watch, which is ordered but late, and the answers to our own
// writes, which are early but in no order. Whenever `mutex_` is free:
//
// 1. An entry is at least as new as our last recorded write to it, so that a reconcile does not
//    repeat what the previous one did. Older events for it are dropped, except a deletion, which is
//    final because a UID is never used again.
// 2. A write at or below `version_` is ignored. The watch has delivered it already, and perhaps the
//    object's deletion too, so storing it could revive the object.
// 3. `ahead_` holds exactly the entries that came from a write. Each stays until an event or a list
//    reaches it. A list that began after the write overrules it even with a lower version, because
//    the server may have been restored from a backup.
// 4. Only the watch calls `changed`, with no lock held, and `before` is what it last reported. If
// an
//    object that only a write knew of is deleted, `before` is that write, since readers saw it.
// 5. A list takes effect at once, at its end, so readers never see half of one.
// 6. No entry is null, and `groups_` indexes exactly those that have a group. Only `store` changes
//    either map.
namespace rankwise::kube {
namespace {

/// Zero if it is not a number.
std::uint64_t to_number(const std::string& version) {
  std::uint64_t number = 0;
  const char* end = version.data() + version.size();
  return std::from_chars(version.data(), end, number).ptr == end ? number : 0;
}

std::string uid_of(const Json& object) { return text_at(object, "metadata", "uid"); }

std::uint64_t version_of(const Json& object) {
  return to_number(text_at(object, "metadata", "resourceVersion"));
}

}  // namespace

void Cache::list_began() {
  listed_.clear();
  const std::lock_guard lock(mutex_);
  ++lists_;
}

void Cache::listed(const Json& object) {
  const std::string uid = uid_of(object);
  std::unique_lock lock(mutex_);
  // Sharing what has not changed keeps a second list from doubling the memory.
  const auto known = entries_.find(uid);
  // The answer to a write may have held only the metadata.
  Entry entry = known == entries_.end() || ahead_.contains(uid) ? Entry() : known->second;
  lock.unlock();
  if (entry.version == 0 || entry.version != version_of(object)) entry = entry_of(object);
  if (entry.value) listed_.insert_or_assign(uid, std::move(entry));
}

void Cache::list_ended(const std::string& resource_version) {
  Entries fresh = std::exchange(listed_, {});
  std::vector<std::pair<Value, Value>> changes;
  std::unique_lock lock(mutex_);
  version_ = to_number(resource_version);
  for (const auto& [uid, entry] : entries_) fresh.try_emplace(uid);
  for (auto& [uid, entry] : fresh) {
    const auto known = entries_.find(uid);
    Value before = known == entries_.end() ? nullptr : known->second.value;
    if (const auto ahead = ahead_.find(uid); ahead != ahead_.end()) {
      if (ahead->second.list == lists_ && known->second.version > version_) continue;
      before = ahead->second.told ? ahead->second.told : entry.value ? nullptr : before;
      ahead_.erase(ahead);
    }
    if (before != entry.value) changes.emplace_back(before, entry.value);
    store(uid, std::move(entry));
  }
  lock.unlock();
  for (const auto& [before, after] : changes) notify(before, after);
  if (on_synced_) std::exchange(on_synced_, nullptr)();
}

void Cache::changed(const Json& object, bool deleted) {
  const std::string uid = uid_of(object);
  const Entry entry = deleted ? Entry{nullptr, version_of(object)} : entry_of(object);
  std::unique_lock lock(mutex_);
  version_ = entry.version;
  const auto known = entries_.find(uid);
  Value before = known == entries_.end() ? nullptr : known->second.value;
  if (const auto ahead = ahead_.find(uid); ahead != ahead_.end()) {
    if (!deleted && entry.version < known->second.version) return;
    if (!deleted || ahead->second.told) before = ahead->second.told;
    ahead_.erase(ahead);
  }
  store(uid, entry);
  lock.unlock();
  if (before || entry.value) notify(before, entry.value);
}

void Cache::failing(const std::string& reason) {
  if (!reason.empty()) log_warning("cannot follow {}: {}", name_, reason);
  const std::lock_guard lock(mutex_);
  last_error_ = reason;
}

void Cache::denied(const std::string& reason) {
  if (handlers_.denied) handlers_.denied(reason);
}

void Cache::record_write(const Json& object) {
  const std::string uid = uid_of(object);
  if (uid.empty()) return;
  Entry entry = entry_of(object);
  const std::lock_guard lock(mutex_);
  // If the watch has passed this write, the object may have been deleted since.
  if (!entry.value || entry.version <= version_) return;
  const auto known = entries_.find(uid);
  if (known != entries_.end() && known->second.version >= entry.version) return;
  const Value told = known == entries_.end() ? nullptr : known->second.value;
  ahead_.try_emplace(uid, Ahead{told}).first->second.list = lists_;
  store(uid, std::move(entry));
}

Cache::Value Cache::find(const std::string& uid) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(uid);
  return found == entries_.end() ? nullptr : found->second.value;
}

std::vector<Cache::Value> Cache::in_group(const std::string& group) const {
  const std::lock_guard lock(mutex_);
  const auto found = groups_.find(group);
  if (found == groups_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

std::vector<Cache::Value> Cache::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Value> values;
  values.reserve(entries_.size());
  for (const auto& [uid, entry] : entries_) values.push_back(entry.value);
  return values;
}

std::size_t Cache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

std::string Cache::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

Cache::Entry Cache::entry_of(const Json& object) const {
  try {
    return {handlers_.project(object), version_of(object)};
  } catch (const std::exception& error) {
    log_warning("leaving {}/{} out of {}: {}", text_at(object, "metadata", "namespace"),
                text_at(object, "metadata", "name"), name_, error.what());
    return {nullptr, version_of(object)};
  }
}

void Cache::store(const std::string& uid, Entry entry) {
  if (const auto old = entries_.extract(uid)) {
    const auto group = groups_.find(handlers_.group(old.mapped().value.get()));
    if (group != groups_.end() && group->second.erase(old.mapped().value) > 0 &&
        group->second.empty()) {
      groups_.erase(group);
    }
  }
  if (!entry.value) return;
  if (const std::string group = handlers_.group(entry.value.get()); !group.empty()) {
    groups_[group].insert(entry.value);
  }
  entries_.emplace(uid, std::move(entry));
}

void Cache::notify(const Value& before, const Value& after) const {
  handlers_.changed(before.get(), after.get());
}

}  // namespace rankwise::kube
