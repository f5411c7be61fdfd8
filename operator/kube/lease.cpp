#include "kube/lease.h"

#include <unistd.h>

#include <array>
#include <random>
#include <thread>

#include "base/log.h"
#include "base/timestamp.h"
#include "kube/backoff.h"

namespace rankwise::kube {
namespace {

using std::chrono::seconds;

std::string holder_of(const Json& lease) { return text_at(lease, "spec", "holderIdentity"); }

Json spec_of(const Json& lease) {
  const Json& spec = member(lease, "spec");
  return spec.is_map() ? spec : Json(Json::Map());
}

Json claimed(Json lease, const LeaseOptions& options) {
  const std::string now = format_micro_time(std::chrono::system_clock::now());
  Json spec = spec_of(lease);
  if (holder_of(lease) != options.identity) {
    spec.set("leaseTransitions", lease.is_null() ? 0 : spec.get("leaseTransitions", 0) + 1);
    spec.set("holderIdentity", options.identity);
    spec.set("acquireTime", now);
  }
  spec.set("renewTime", now);
  spec.set("leaseDurationSeconds", options.duration.count());
  if (lease.is_null()) {
    lease = Json{{"apiVersion", kLeases.api_version},
                 {"kind", "Lease"},
                 {"metadata", Json{{"name", options.name}}}};
  }
  lease.set("spec", std::move(spec));
  return lease;
}

/// A stop token that is also stopped at a deadline. A request's own timeout measures only silence.
class TimeLimit {
 public:
  TimeLimit(Deadline deadline, const std::stop_token& outer)
      : forward_(outer, [this] { source_.request_stop(); }),
        timer_([this, deadline](const std::stop_token& cancelled) {
          if (pause(deadline - Clock::now(), cancelled)) source_.request_stop();
        }) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> forward_;
  std::jthread timer_;
};

}  // namespace

Lease::Lease(const Client& client, LeaseOptions options)
    : client_(client.urgent(std::chrono::ceil<seconds>(options.renew_deadline / 2))),
      options_(std::move(options)) {
  if (options_.identity.empty() || options_.ns.empty() || options_.name.empty()) {
    throw ConfigError("a lease needs a namespace, a name and an identity");
  }
  if (options_.duration <= options_.renew_deadline ||
      options_.renew_deadline <= options_.retry_period) {
    throw ConfigError("a lease needs duration > renew deadline > retry period");
  }
}

bool Lease::acquire(const std::stop_token& stop,
                    const std::function<void(const std::string& trouble)>& on_try) {
  const Backoff after_failures{options_.retry_period / 2, options_.retry_period};
  for (int failures = 0; !stop.stop_requested();) {
    try {
      const TimeLimit limit(Clock::now() + options_.renew_deadline, stop);
      if (try_to_lead(client_.with_stop(limit.token()))) return true;
      failures = 0;
      if (on_try) on_try("");
      pause(options_.poll_period, stop);
    } catch (const Error& error) {
      if (stop.stop_requested()) break;
      const std::string trouble =
          strformat("cannot take the lease {}/{}: {}", options_.ns, options_.name, error.what());
      log_warning("{}", trouble);
      if (on_try) on_try(trouble);
      pause(after_failures.delay(failures++), stop);
    }
  }
  release();  // A claim whose answer the stop cut off may have been stored.
  return false;
}

bool Lease::hold(const std::stop_token& stop) {
  while (true) {
    const Deadline deadline = renewed_ + options_.renew_deadline;
    if (!pause(std::min<Clock::duration>(options_.retry_period, deadline - Clock::now()), stop)) {
      return true;
    }
    if (Clock::now() >= deadline) return false;
    try {
      const TimeLimit limit(deadline, stop);
      if (!try_to_lead(client_.with_stop(limit.token())) && holder_ != options_.identity) {
        return false;
      }
    } catch (const Error& error) {
      if (stop.stop_requested()) return true;
      log_warning("cannot renew the lease {}/{}: {}", options_.ns, options_.name, error.what());
    }
  }
}

void Lease::release() {
  constexpr int kTries = 3;  // A renewal that the stop cut off may still land in between.
  for (int tries = 1; std::exchange(claimed_, false); ++tries) {
    try {
      Json lease = client_.find(target());
      if (holder_of(lease) != options_.identity) return;
      lease.set("spec", spec_of(lease).set("holderIdentity", "").set("leaseDurationSeconds", 1));
      client_.replace(target(), lease);
    } catch (const Error& error) {
      const auto* refusal = dynamic_cast<const ApiError*>(&error);
      claimed_ = refusal != nullptr && refusal->is_conflict() && tries < kTries;
      if (!claimed_) log_warning("cannot release the lease, which will expire: {}", error.what());
    }
  }
}

bool Lease::try_to_lead(const Client& client) {
  const Deadline started = Clock::now();
  const Json lease = client.find(target());
  if (is_held_by_another(lease)) return false;
  claimed_ = true;
  try {
    if (lease.is_null()) {
      client.create({kLeases, options_.ns}, claimed(lease, options_));
    } else {
      client.replace(target(), claimed(lease, options_));
    }
  } catch (const ApiError& error) {
    if (error.is_conflict() || error.is_already_exists()) return false;
    throw;
  }
  holder_ = options_.identity;
  renewed_ = started;
  return true;
}

bool Lease::is_held_by_another(const Json& lease) {
  // The holder of a deleted lease still believes that it leads, so its record must expire too.
  if (const Json spec = spec_of(lease); !lease.is_null() && spec.dump() != observed_) {
    observed_ = spec.dump();
    holder_ = holder_of(lease);
    expiry_ = deadline_after(seconds(spec.get("leaseDurationSeconds", options_.duration.count())));
  }
  return !holder_.empty() && holder_ != options_.identity && Clock::now() < expiry_;
}

Target Lease::target() const { return {kLeases, options_.ns, options_.name}; }

std::string unique_identity() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return strformat("{}_{:08x}{:08x}", host.data(), random(), random());
}

}  // namespace rankwise::kube
