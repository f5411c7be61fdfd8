#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "kube/client.h"
#include "kube/credentials.h"

namespace rankwise::kube {

/// What the copies of a Client share: connections, credentials and the rate limit. Thread-safe.
class Session {
 public:
  /// The means to send one request.
  struct Access {
    std::shared_ptr<Transport> transport;
    std::string token;
    /// Counts changes of the credentials.
    int generation = 0;
  };

  Session(ClusterConfig config, ClientOptions options);

  const ClusterConfig& config() const { return config_; }
  const ClientOptions& options() const { return options_; }

  Access access();
  /// After a 401: fetches the credentials again, and tells whether they differ from those refused.
  bool renew(const Access& refused);
  /// Blocks until the rate limit allows one more request. Throws Stopped.
  void wait_for_turn(const std::stop_token& stop);

 private:
  void refresh();

  ClusterConfig config_;
  ClientOptions options_;
  std::mutex credentials_mutex_;
  Credentials credentials_;
  Access access_;
  std::mutex turn_mutex_;
  /// When the requests so far would have been sent at an even rate.
  Deadline paid_until_;
};

}  // namespace rankwise::kube
