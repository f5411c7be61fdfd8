#include "kube/watcher.h"

#include <algorithm>
#include <utility>

namespace rankwise::kube {
namespace {

using namespace std::chrono_literals;

constexpr Backoff kBackoff{200ms, 10s};
constexpr auto kShortestUsefulWatch = 1s;
/// An API server that has just started denies requests until it has loaded its roles.
constexpr int kDenialsToBelieve = 5;

/// Too old for the server's history, or newer than it, as after a restore from a backup.
bool version_is_unknown(const ApiError& error) {
  return error.code() == 410 ||
         std::string_view(error.what()).find("Too large resource version") != std::string::npos;
}

}  // namespace

Clock::duration Watcher::step() {
  const int earlier_denials = std::exchange(denials_, 0);
  try {
    if (version_.empty()) {
      list();
      return {};
    }
    return watch() ? Clock::duration() : back_off();
  } catch (const Stopped&) {
    throw;
  } catch (const ApiError& error) {
    if (version_is_unknown(error)) version_.clear();
    if (error.code() != 410) listener_.failing(error.what());
    if (error.is_denied()) denials_ = earlier_denials + 1;
    if (denials_ == kDenialsToBelieve) listener_.denied(error.what());
    return std::max<Clock::duration>(back_off(), error.retry_after());
  } catch (const std::exception& error) {
    listener_.failing(error.what());
    return back_off();
  }
}

void Watcher::list() {
  listener_.list_began();
  std::string version = source_.list([&](const Json& object) { listener_.listed(object); });
  if (version.empty()) throw TransportError("the list has no resource version");
  listener_.failing("");
  listener_.list_ended(version);
  version_ = std::move(version);
}

bool Watcher::watch() {
  const Deadline started = Clock::now();
  const std::string from = version_;
  const auto was_useful = [&] {
    const bool useful = version_ != from || Clock::now() - started >= kShortestUsefulWatch;
    if (useful) failures_ = 0;
    return useful;
  };
  listener_.failing("");
  try {
    source_.watch(from, [&](std::string_view type, const Json& object) {
      if (type != "BOOKMARK") listener_.changed(object, type == "DELETED");
      version_ = text_at(object, "metadata", "resourceVersion");
    });
  } catch (const Error&) {
    was_useful();
    throw;
  }
  return was_useful();
}

Clock::duration Watcher::back_off() { return kBackoff.delay(failures_++); }

}  // namespace rankwise::kube
