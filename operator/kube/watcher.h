#pragma once

#include <string>

#include "kube/backoff.h"
#include "kube/client.h"

namespace rankwise::kube {

/// The two calls that following a collection takes; see Client for what they throw.
struct WatchSource {
  std::function<std::string(const ObjectHandler&)> list;
  std::function<void(const std::string& resource_version, const WatchHandler&)> watch;
};

class WatchListener {
 public:
  virtual ~WatchListener() = default;
  /// A list may fail midway and begin again; only `list_ended` makes it count.
  virtual void list_began() = 0;
  virtual void listed(const Json& object) = 0;
  virtual void list_ended(const std::string& resource_version) = 0;
  virtual void changed(const Json& object, bool deleted) = 0;
  /// Why the last request failed. Empty when a list has ended or a watch is about to be tried.
  virtual void failing(const std::string& reason) = 0;
  /// The server has denied several requests in a row, so trying again is unlikely to help.
  virtual void denied(const std::string& reason) = 0;
};

/// List, then watch from the list's version, and list again only when that has expired.
/// It never sleeps: the caller waits as long as `step` says.
class Watcher {
 public:
  Watcher(WatchSource source, WatchListener& listener)
      : source_(std::move(source)), listener_(listener) {}

  /// Makes one list or one watch, and returns how long to wait before the next. Throws only
  /// Stopped.
  Clock::duration step();

 private:
  void list();
  /// Whether the watch was of use: it brought an event or stayed open for a while.
  bool watch();
  Clock::duration back_off();

  WatchSource source_;
  WatchListener& listener_;
  /// Where the next watch starts. Empty means that a list is needed.
  std::string version_;
  int failures_ = 0;
  int denials_ = 0;
};

}  // namespace rankwise::kube
