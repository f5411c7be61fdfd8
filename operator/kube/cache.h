#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kube/informer.h"
#include "kube/watcher.h"

namespace rankwise::kube {

/// The projected objects of one watch, by UID, together with our own writes that the watch has not
/// reached. Resource versions are compared as numbers, which is what the API server makes them.
/// One thread drives the WatchListener side; the rest is thread-safe.
class Cache final : public WatchListener {
 public:
  using Value = UntypedInformer::Value;

  /// `name` is for logs. `on_synced` runs once, after the first list.
  Cache(std::string name, const UntypedInformer::Handlers& handlers,
        std::function<void()> on_synced)
      : name_(std::move(name)), handlers_(handlers), on_synced_(std::move(on_synced)) {}

  void list_began() override;
  void listed(const Json& object) override;
  void list_ended(const std::string& resource_version) override;
  void changed(const Json& object, bool deleted) override;
  void failing(const std::string& reason) override;
  void denied(const std::string& reason) override;

  void record_write(const Json& object);

  Value find(const std::string& uid) const;
  std::vector<Value> in_group(const std::string& group) const;
  std::vector<Value> all() const;
  std::size_t size() const;
  std::string last_error() const;

 private:
  struct Entry {
    Value value;
    std::uint64_t version = 0;
  };
  using Entries = std::unordered_map<std::string, Entry>;

  Entry entry_of(const Json& object) const;
  /// An entry without a value erases.
  void store(const std::string& uid, Entry entry);
  void notify(const Value& before, const Value& after) const;

  std::string name_;
  const UntypedInformer::Handlers& handlers_;
  std::function<void()> on_synced_;
  Entries listed_;

  mutable std::mutex mutex_;
  Entries entries_;
  std::map<std::string, std::unordered_set<Value>> groups_;
  /// For each entry that a write put ahead of the watch: what `changed` last told of it, and the
  /// number of the list that had begun by then.
  struct Ahead {
    Value told;
    std::uint64_t list = 0;
  };
  std::unordered_map<std::string, Ahead> ahead_;
  std::uint64_t lists_ = 0;
  /// The watch has delivered everything up to here.
  std::uint64_t version_ = 0;
  std::string last_error_;
};

}  // namespace rankwise::kube
