#include "kube/backoff.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>

namespace rankwise::kube {

Clock::duration Backoff::delay(int earlier_failures) const {
  thread_local std::minstd_rand random(std::random_device{}());
  Clock::duration full = first;
  for (int i = 0; i < earlier_failures && full < longest; ++i) full *= 2;
  full = std::min(full, longest);
  return full -
         Clock::duration(std::uniform_int_distribution<Clock::rep>(0, full.count() / 4)(random));
}

bool pause(Clock::duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace rankwise::kube
