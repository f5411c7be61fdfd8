#include "net/reactor.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace rankwise {

Reactor::Reactor() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_errno("cannot make an event loop");
}

void Reactor::wait(Deadline deadline, std::mutex* held) {
  const Deadline now = Clock::now();
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp(deadline, now, now + std::chrono::hours(1)) - now);
  std::array<epoll_event, 256> events;
  if (held != nullptr) held->unlock();
  // After a suspension, what arrived meanwhile must be read before any deadline is judged.
  int count =
      ::epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  if (count < 0) count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  if (held != nullptr) held->lock();
  for (int i = 0; i < count; ++i) {
    const std::uint64_t id = events.at(i).data.u64;
    const auto found = callbacks_.find(id);
    if (found == callbacks_.end()) continue;
    const std::function<void()> callback = found->second;  // it may destroy its own Watch
    callback();
  }
}

Watch::Watch(Reactor& reactor, int fd, std::function<void()> on_ready)
    : reactor_(reactor), fd_(fd), id_(reactor.next_id_++) {
  set_events(EPOLLIN);
  reactor_.callbacks_.emplace(id_, std::move(on_ready));
}

Watch::~Watch() {
  if (events_ != 0) ::epoll_ctl(reactor_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  reactor_.callbacks_.erase(id_);
}

void Watch::set_events(std::uint32_t events) {
  if (events == events_) return;
  // A paused descriptor leaves the set, or its hang-up would be reported again and again.
  const int operation = events == 0 ? EPOLL_CTL_DEL : events_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
  epoll_event event{.events = events, .data = {.u64 = id_}};
  if (::epoll_ctl(reactor_.epoll_.get(), operation, fd_, &event) != 0) {
    throw_errno("cannot watch a descriptor");
  }
  events_ = events;
}

}  // namespace rankwise
