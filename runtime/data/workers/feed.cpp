#include "data/workers/feed.h"

#include "base/wait.h"

namespace rankwise::data {

void Feed::seek() {
  const std::optional<Round> round = plan_.round_at(cursor_.samples());
  if (pipeline_.size() > 0) {
    const Task& first = pipeline_.front();
    if (first.seed == cursor_.seed() && first.epoch == cursor_.epoch() && first.round == round &&
        first.blend_turn == cursor_.blend_turn(first.epoch)) {
      return;
    }
  }
  pipeline_.cancel();
  epoch_ = cursor_.epoch();
  round_ = round;
  top_up();
}

void Feed::top_up() {
  while (pipeline_.size() < pipeline_.capacity()) {
    if (!round_) {
      if (!across_epochs_ || plan_.rounds() == 0) return;
      ++epoch_;
      round_ = plan_.round_at(0);
    }
    Task task = plan_.task(cursor_.seed(), epoch_, *round_);
    task.blend_turn = cursor_.blend_turn(epoch_);
    pipeline_.submit(std::move(task), std::nullopt);
    round_ = plan_.after(*round_);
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
  if (cursor_.iterating() && pipeline_.size() == 0) top_up();  // a failed batch was not replaced
  if (!cursor_.iterating() || pipeline_.size() == 0 || pipeline_.front().epoch != cursor_.epoch()) {
    cursor_.end_iteration();
    return std::nullopt;
  }
  const std::optional<Round> next = plan_.after(pipeline_.front().round);
  Batch batch = take();
  cursor_.deliver(next ? std::optional(next->position) : std::nullopt);
  return batch;
}

}  // namespace rankwise::data
