#include "kube/session.h"

#include <algorithm>

#include "base/log.h"
#include "kube/backoff.h"

namespace rankwise::kube {

Session::Session(ClusterConfig config, ClientOptions options)
    : config_(std::move(config)), options_(std::move(options)) {
  if (options_.qps < 0 || options_.burst < 1) {
    throw ConfigError("the rate limit needs qps of at least 0 and a burst of at least 1");
  }
  if (!options_.transport) options_.transport = make_transport;
  refresh();
}

Session::Access Session::access() {
  const std::lock_guard lock(credentials_mutex_);
  if (Clock::now() < credentials_.expiry) return access_;
  try {
    refresh();
  } catch (const ConfigError& error) {
    if (config_.token_file.empty()) throw;
    // The token outlives the reload period by far, so it is probably still good.
    log_warning("keeping the token that was read before: {}", error.what());
    credentials_.expiry = Clock::now() + config_.token_reload_period;
  }
  return access_;
}

bool Session::renew(const Access& refused) {
  const std::lock_guard lock(credentials_mutex_);
  if (access_.generation == refused.generation) refresh();
  return access_.generation != refused.generation;
}

void Session::refresh() {
  Credentials fresh = fetch_credentials(config_);
  const bool new_certificate = fresh.client_certificate != credentials_.client_certificate;
  if (!access_.transport || new_certificate) {
    Endpoint endpoint = config_.endpoint;
    endpoint.client_certificate = fresh.client_certificate;
    endpoint.client_key = fresh.client_key;
    access_.transport = options_.transport(endpoint);
  }
  if (new_certificate || fresh.token != access_.token) ++access_.generation;
  access_.token = fresh.token;
  credentials_ = std::move(fresh);
}

void Session::wait_for_turn(const std::stop_token& stop) {
  if (options_.qps == 0) return;
  const auto interval =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(1 / options_.qps));
  std::unique_lock lock(turn_mutex_);
  const Deadline now = Clock::now();
  paid_until_ = std::max(paid_until_, now) + interval;
  const Clock::duration wait = paid_until_ - now - interval * options_.burst;
  lock.unlock();
  if (wait > Clock::duration::zero() && !pause(wait, stop)) throw Stopped();
}

}  // namespace rankwise::kube
