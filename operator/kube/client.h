#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "kube/cluster_config.h"
#include "kube/errors.h"
#include "kube/json.h"
#include "kube/resource.h"

namespace rankwise::kube {

class Session;

struct ClientOptions {
  std::string user_agent = "rankwise";
  /// Requests a second, after a first `burst`. Zero leaves the pacing to the server.
  double qps = 0;
  int burst = 100;
  /// The longest silence within a request that is not a stream.
  std::chrono::seconds timeout{30};
  /// How often a refusal with a Retry-After of at most 10 s is waited out and sent again.
  int retries = 5;
  /// Empty means the back end that the build selected.
  TransportFactory transport;
};

struct DeleteOptions {
  /// Deletes only the object with this UID, never a successor of the same name.
  std::string uid;
  std::optional<int> grace_period_seconds;
  /// Background, Foreground or Orphan.
  std::string propagation = "Background";
  /// A later one is a conflict.
  std::string resource_version;
};

struct WatchOptions {
  Selector selector;
  std::string resource_version;
  /// When the server is asked to close the stream. A silent one is dropped shortly after.
  std::chrono::seconds timeout{300};
};

/// ADDED, MODIFIED, DELETED or BOOKMARK, and the object.
using WatchHandler = std::function<void(std::string_view type, const Json& object)>;
using ObjectHandler = std::function<void(const Json& object)>;
using LineHandler = std::function<void(std::string_view line)>;

/// Blocking calls to the API server. Thread-safe; copies share connections and credentials.
/// Calls throw ApiError when the server refuses and TransportError when it does not answer.
/// Objects come without `metadata.managedFields`, and may be at most 16 MiB each.
class Client {
 public:
  explicit Client(ClusterConfig config, ClientOptions options = {});

  /// A copy whose calls throw Stopped as soon as `stop` is requested.
  Client with_stop(std::stop_token stop) const;
  /// A copy that skips the rate limiter, never retries, and waits `timeout` at most.
  Client urgent(std::chrono::seconds timeout) const;
  /// A copy whose answers hold only an object's metadata. Not for lists.
  Client briefly() const;
  const std::string& default_namespace() const;

  Json get(const Target& object) const;
  /// Null if there is no such object.
  Json find(const Target& object) const;
  Json create(const Target& collection, const Json& object, const Query& query = {}) const;
  /// The same for an object that is already JSON, with only its metadata in the answer.
  Json create_briefly(const Target& collection, std::string object) const;
  /// A PUT. With `metadata.resourceVersion`, a stale write is a conflict.
  Json replace(const Target& target, const Json& object) const;
  /// A JSON merge patch. `metadata.uid` and `.resourceVersion` in it are preconditions.
  Json patch(const Target& target, const Json& merge_patch) const;
  /// The object as the deletion left it, or a Status. Null if it, or that UID, was already gone.
  Json remove(const Target& object, const DeleteOptions& options) const;

  /// Reads a consistent list in pages of 500, holding one object at a time, and returns its
  /// resource version.
  std::string list(const Target& collection, const Selector& selector,
                   const ObjectHandler& each) const;
  /// Returns when the server closes the stream. An ERROR event throws ApiError.
  void watch(const Target& collection, const WatchOptions& options, const WatchHandler& each) const;
  /// Reads text, such as a pod's log, until it ends. Lines over 1 MiB come in pieces.
  void read_lines(const Target& target, const Query& query, std::chrono::seconds idle_timeout,
                  const LineHandler& each) const;

 private:
  Json call(const char* method, std::string path, const Json& body,
            const char* content_type = "application/json") const;
  Json call(Request request) const;
  void send(Request request, const LineHandler& on_bytes) const;

  std::shared_ptr<Session> session_;
  std::stop_token stop_;
  std::chrono::seconds timeout_;
  bool urgent_ = false;
  bool is_brief_ = false;
};

}  // namespace rankwise::kube
