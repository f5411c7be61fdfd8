#include "state/queued_work.h"

#include <mutex>
#include <vector>

namespace rankwise {
namespace {

struct LiveWork {
  std::mutex mutex;
  std::vector<QueuedWork*> all;
};

// Never destroyed: its members may be static too.
LiveWork& live_work() {
  static auto* const live = new LiveWork;
  return *live;
}

}  // namespace

QueuedWork::QueuedWork(std::function<void()> await) : await_(std::move(await)) {
  const std::lock_guard lock(live_work().mutex);
  live_work().all.push_back(this);
}

QueuedWork::~QueuedWork() {
  const std::lock_guard lock(live_work().mutex);
  std::erase(live_work().all, this);
}

void QueuedWork::await_all() {
  const std::lock_guard lock(live_work().mutex);
  for (const QueuedWork* work : live_work().all) work->await_();
}

}  // namespace rankwise
