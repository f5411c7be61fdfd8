#include "data/feed.h"

#include "base/wait.h"

namespace rankwise::data {

void Feed::seek() {
  const bool prefetched = pipeline_.size() > 0 && pipeline_.front().epoch == cursor_.epoch() &&
                          pipeline_.front().position == cursor_.samples();
  if (prefetched) return;
  pipeline_.cancel();
  epoch_ = cursor_.epoch();
  position_ = cursor_.samples();
  top_up();
}

void Feed::top_up() {
  while (pipeline_.size() < pipeline_.capacity()) {
    if (plan_.steps(position_) == 0) {
      if (!across_epochs_ || plan_.steps() == 0) return;
      ++epoch_;
      position_ = 0;
    }
    pipeline_.submit(plan_.task(epoch_, position_), std::nullopt);
    position_ += plan_.global_batch();
  }
}

Batch Feed::take() {
  const Clock::time_point start = Clock::now();
  try {
    Batch batch = pipeline_.take();
    top_up();
    cursor_.count_wait(Clock::now() - start, true);
    return batch;
  } catch (...) {
    cursor_.count_wait(Clock::now() - start, false);
    throw;
  }
}

std::optional<Batch> Feed::next() {
  if (!cursor_.iterating()) return std::nullopt;
  if (pipeline_.size() == 0) top_up();  // a failed batch was not replaced
  if (pipeline_.size() == 0 || pipeline_.front().epoch != cursor_.epoch()) {
    cursor_.finish_epoch();  // it had no step left, or its last one failed
    return std::nullopt;
  }
  const std::uint64_t end = pipeline_.front().position + plan_.global_batch();
  Batch batch = take();
  plan_.steps(end) > 0 ? cursor_.advance_to(end) : cursor_.finish_epoch();
  return batch;
}

}  // namespace rankwise::data
