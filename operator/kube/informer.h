#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/wait.h"
#include "kube/client.h"

namespace rankwise::kube {

struct InformerOptions {
  Resource resource;
  /// Empty means the whole cluster. Each namespace costs a thread and a connection.
  std::vector<std::string> namespaces;
  Selector selector;
  /// How long each watch lasts, and so how long a dead connection can go unnoticed.
  std::chrono::seconds watch_timeout{60};
};

/// Informer<T> without the T.
class UntypedInformer {
 public:
  using Value = std::shared_ptr<const void>;
  struct Handlers {
    std::function<Value(const Json&)> project;
    std::function<std::string(const void*)> group;
    std::function<void(const void* before, const void* after)> changed;
    std::function<void(const std::string& reason)> denied;
  };

  UntypedInformer(const Client& client, const InformerOptions& options, Handlers handlers);
  ~UntypedInformer();

  bool wait_until_synced(Deadline deadline) const;
  std::string last_error() const;
  std::size_t size() const;
  void record_write(const Json& object);
  Value find(const std::string& uid) const;
  std::vector<Value> in_group(const std::string& group) const;
  std::vector<Value> all() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Keeps, by UID, what `project` makes of each object that matches, and follows the server until it
/// is destroyed. Failures are logged and retried with back-off. Thread-safe.
template <class T>
class Informer {
 public:
  using Pointer = std::shared_ptr<const T>;
  struct Handlers {
    /// Only its result is kept. An object for which it throws is logged and left out.
    std::function<T(const Json&)> project;
    /// Optional: the key under which `in_group` finds a value, such as its owner's UID.
    std::function<std::string(const T&)> group;
    /// Optional: runs after the cache has changed, with no lock held, on any of the informer's
    /// threads, possibly before the constructor returns. A null side is an addition or a deletion.
    std::function<void(const T* before, const T* after)> changed;
    /// Optional: runs like `changed`, when the server keeps answering 401 or 403. Retries go on.
    std::function<void(const std::string& reason)> denied;
  };

  Informer(const Client& client, const InformerOptions& options, Handlers handlers)
      : untyped_(client, options, erase_type(std::move(handlers))) {}

  /// True once every namespace has been listed.
  bool wait_until_synced(Deadline deadline) const { return untyped_.wait_until_synced(deadline); }
  /// Why the server is not being followed at present; empty if it is.
  std::string last_error() const { return untyped_.last_error(); }

  /// Takes the server's answer to a create, replace, patch or remove, so that reads are never older
  /// than that write, however late the watch is. `changed` runs when the watch catches up. The
  /// object must match the selector; null and a Status are ignored.
  void record_write(const Json& object) { untyped_.record_write(object); }

  /// Null if there is none.
  Pointer find(const std::string& uid) const {
    return std::static_pointer_cast<const T>(untyped_.find(uid));
  }
  std::vector<Pointer> in_group(const std::string& group) const {
    return typed(untyped_.in_group(group));
  }
  std::vector<Pointer> all() const { return typed(untyped_.all()); }
  std::size_t size() const { return untyped_.size(); }

 private:
  static UntypedInformer::Handlers erase_type(Handlers handlers) {
    return {
        [project = std::move(handlers.project)](const Json& object) {
          return std::make_shared<const T>(project(object));
        },
        [group = std::move(handlers.group)](const void* value) {
          return group ? group(*static_cast<const T*>(value)) : std::string();
        },
        [changed = std::move(handlers.changed)](const void* before, const void* after) {
          if (changed) changed(static_cast<const T*>(before), static_cast<const T*>(after));
        },
        std::move(handlers.denied),
    };
  }

  static std::vector<Pointer> typed(const std::vector<UntypedInformer::Value>& values) {
    std::vector<Pointer> pointers;
    pointers.reserve(values.size());
    for (const auto& value : values) pointers.push_back(std::static_pointer_cast<const T>(value));
    return pointers;
  }

  UntypedInformer untyped_;
};

}  // namespace rankwise::kube
