#include "kube/batches.h"

#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace rankwise::kube {
namespace {

/// Each success adds a thread, so the number in flight doubles with every round trip, and no
/// thread idles at the end of a batch.
class Run {
 public:
  Run(std::size_t count, std::size_t parallelism, const std::function<void(std::size_t)>& task)
      : count_(count), parallelism_(parallelism), task_(task) {}

  void complete() {
    work();
    // This thread ran out of work, so no helper is added any more.
    for (std::thread& helper : helpers_) helper.join();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (!failure_ && next_ < count_) {
      const std::size_t index = next_++;
      try {
        lock.unlock();
        task_(index);
        lock.lock();
        if (!failure_ && next_ + 1 < count_ && helpers_.size() + 1 < parallelism_) {
          helpers_.emplace_back([this] { work(); });
        }
      } catch (...) {
        if (!lock.owns_lock()) lock.lock();
        if (!failure_) failure_ = std::current_exception();
      }
    }
  }

  std::size_t count_;
  std::size_t parallelism_;
  const std::function<void(std::size_t)>& task_;
  std::mutex mutex_;
  std::size_t next_ = 0;
  std::exception_ptr failure_;
  std::vector<std::thread> helpers_;
};

}  // namespace

void run_in_growing_batches(std::size_t count, std::size_t parallelism,
                            const std::function<void(std::size_t)>& task) {
  Run(count, parallelism, task).complete();
}

}  // namespace rankwise::kube
