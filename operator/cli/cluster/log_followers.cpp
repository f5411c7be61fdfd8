#include "cli/cluster/log_followers.h"

#include "base/strformat.h"
#include "kube/backoff.h"

namespace rankwise::cli {
namespace {

constexpr kube::Backoff kRetry{std::chrono::milliseconds(250), std::chrono::seconds(5)};
/// Fewer are usual when a pod is deleted or a server restarts.
constexpr int kFailuresWorthTelling = 3;

bool is_passing(const Error& error) {
  const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
  if (refusal != nullptr) return !refusal->is_denied();
  return dynamic_cast<const kube::TransportError*>(&error) != nullptr;
}

}  // namespace

void LogFollowers::add(const PodView& pod, const LogFormat& format, const LogCursor& cursor) {
  if (!known_.insert(pod.uid).second) return;
  Follower& follower = followers_[pod.uid];
  follower.thread = std::jthread([=, this, &follower](const std::stop_token& stop) {
    try {
      follow(pod, format, cursor, stop);
    } catch (const std::exception& error) {
      follower.failure = error.what();
    }
    follower.is_done = true;
    watch_.wake();
  });
}

bool LogFollowers::tidy() {
  std::erase_if(followers_, [](const auto& entry) {
    if (!entry.second.is_done) return false;
    if (!entry.second.failure.empty()) throw Error(entry.second.failure);
    return true;
  });
  return !followers_.empty();
}

void LogFollowers::follow(const PodView& pod, const LogFormat& format, LogCursor cursor,
                          const std::stop_token& stop) {
  const auto show = [&](const LogLine& line) {
    ++printing_;
    print(format.format(pod, line));
    last_heard_ = Clock::now();
    --printing_;
  };
  int failures = 0;
  for (auto latest = std::make_shared<const PodView>(pod); latest; latest = watch_.pod(pod.uid)) {
    try {
      read_log(connection_.client.with_stop(stop), connection_.ns, pod, true, cursor, show);
      // A stream also closes when a server restarts, so only one begun after the exit is whole.
      if (latest->has_ended) return;
      failures = 0;
    } catch (const Error& error) {
      if (!is_passing(error)) throw;
      if (++failures == kFailuresWorthTelling) {
        print_warning(strformat("cannot read the log of {}: {}", pod.name, error.what()));
      }
    }
    if (!kube::pause(kRetry.delay(failures), stop)) return;
  }
}

}  // namespace rankwise::cli
