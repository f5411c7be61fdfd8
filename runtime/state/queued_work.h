#pragma once

#include <functional>

namespace rankwise {

/// Something that may still change this rank's state, or has spoilt it, such as the collectives
/// that a communicator queued on a GPU. While this object lives, no save begins before `await`
/// has returned.
class QueuedWork {
 public:
  explicit QueuedWork(std::function<void()> await);
  QueuedWork(const QueuedWork&) = delete;
  QueuedWork& operator=(const QueuedWork&) = delete;
  ~QueuedWork();

  /// Throws what any of them throws.
  static void await_all();

 private:
  std::function<void()> await_;
};

}  // namespace rankwise
