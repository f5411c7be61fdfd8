#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "base/wait.h"
#include "kube/client.h"

namespace rankwise::kube {

struct LeaseOptions {
  std::string ns;
  std::string name;
  /// Must differ between processes, also between two lives of one pod.
  std::string identity;
  std::chrono::seconds duration{15};
  /// The leader gives up when it has not renewed for this long.
  std::chrono::milliseconds renew_deadline{10'000};
  /// Between renewals.
  std::chrono::milliseconds retry_period{2'000};
  /// Between a candidate's looks, and so the longest that a released lease lies idle.
  std::chrono::milliseconds poll_period{200};
};

/// Leader election on a Lease, for which it needs get, create and update. Expiry is judged on the
/// local clock alone. Failed requests are logged and retried. Not thread-safe.
///
///     if (!lease.acquire(stop)) return;
///     start_working();
///     if (!lease.hold(stop)) std::_Exit(1);
///     stop_working();
///     lease.release();
class Lease {
 public:
  Lease(const Client& client, LeaseOptions options);

  /// Blocks until this process leads (true) or is stopped (false). After each try that does not
  /// win, `on_try` gets why its request failed, or "" if another has the lease.
  bool acquire(const std::stop_token& stop,
               const std::function<void(const std::string& trouble)>& on_try = {});
  /// Renews until stopped (true) or until the lease is lost (false), when all work must end at
  /// once.
  bool hold(const std::stop_token& stop);
  /// Lets a candidate take over without waiting for expiry. Does nothing unless this process leads.
  void release();

 private:
  bool try_to_lead(const Client& client);
  bool is_held_by_another(const Json& lease);
  Target target() const;

  Client client_;
  LeaseOptions options_;
  /// When the last successful renewal was sent.
  Deadline renewed_;
  /// The record last seen, its holder, and when it runs out on our clock.
  std::string observed_;
  std::string holder_;
  Deadline expiry_;
  /// Whether the server may have us down as the holder.
  bool claimed_ = false;
};

/// The host's name and a random suffix.
std::string unique_identity();

}  // namespace rankwise::kube
