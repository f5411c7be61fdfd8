#include "net/token_listener.h"

#include "base/secret.h"
#include "net/socket.h"
#include "rankwise/error.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToGreet = 10s;
constexpr auto kPauseWithoutDescriptors = 1s;
/// So that a flood of connections cannot starve those that were admitted.
constexpr int kAcceptsPerTurn = 64;

}  // namespace

TokenListener::TokenListener(Reactor& reactor, Fd listener, Settings settings)
    : reactor_(reactor),
      listener_(std::move(listener)),
      settings_(std::move(settings)),
      watch_(reactor, listener_.get(), [this] { accept_waiting(); }) {}

Deadline TokenListener::advance(Deadline now) {
  while (!pending_.empty() && pending_.begin()->second.deadline <= now)
    pending_.erase(pending_.begin());
  if (now >= resume_accepting_at_) {
    resume_accepting_at_ = kNoDeadline;
    watch_.set_events(EPOLLIN);
  }
  return std::min(resume_accepting_at_,
                  pending_.empty() ? kNoDeadline : pending_.begin()->second.deadline);
}

void TokenListener::close_in_child() {
  for (const auto& [id, pending] : pending_) ::close(pending.channel.socket().get());
  listener_.reset();
}

void TokenListener::accept_waiting() {
  try {
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      Fd socket = accept_connection(listener_);
      if (!socket) return;
      if (settings_.same_user_only && !peer_is_same_user(socket)) continue;
      if (pending_.size() >= settings_.max_pending()) pending_.erase(pending_.begin());
      const std::uint64_t id = next_id_++;
      auto watch =
          std::make_unique<Watch>(reactor_, socket.get(), [this, id] { read_greeting(id); });
      pending_.emplace(id, PendingConnection{Channel(std::move(socket), kMaxGreetingBytes),
                                             Clock::now() + kTimeToGreet, std::move(watch)});
      read_greeting(id);
    }
  } catch (const Error& error) {
    if (!pending_.empty()) return void(pending_.erase(pending_.begin()));
    settings_.warn(error.what());
    watch_.set_events(0);
    resume_accepting_at_ = Clock::now() + kPauseWithoutDescriptors;
  }
}

void TokenListener::read_greeting(std::uint64_t id) {
  PendingConnection& pending = pending_.at(id);
  try {
    const std::optional<std::string> greeting = pending.channel.try_receive();
    if (!greeting) return;
    pending.watch.reset();
    if (matches_secret(settings_.token_in(*greeting), settings_.token)) {
      settings_.admit(std::move(pending.channel), *greeting);
    } else {
      pending.channel.post(settings_.refuse(*greeting));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it hung up, or is not one of ours
  }
  pending_.erase(id);
}

}  // namespace rankwise
