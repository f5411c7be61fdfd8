#include <algorithm>
#include <deque>

#include "data/describe.h"
#include "data/limits.h"
#include "data/workers/lane.h"
#include "data/workers/pipeline.h"

namespace rankwise::data {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMinDepth = 2;
constexpr std::size_t kMaxDepth = 32;

// Waking a process can cost more than a small batch, so a worker gets more of those at once: as
// many as take little memory, and do not hold up another loader for long.
std::size_t depth_for(const Slot& slot) {
  constexpr std::size_t kBytesAhead = 4 << 20;
  constexpr std::chrono::nanoseconds kWorkAhead = 4ms;
  const std::size_t by_size = kBytesAhead / std::max<std::size_t>(slot.used_bytes(), 1);
  const std::size_t by_time = kWorkAhead / std::max(slot.work_time(), 1ns);
  return std::clamp(std::min(by_size, by_time), kMinDepth, kMaxDepth);
}

class WorkerPipeline final : public Pipeline {
 public:
  WorkerPipeline(std::shared_ptr<Pool> pool, Recipe recipe, const PipelineOptions& options)
      : pool_(std::move(pool)),
        recipe_(std::move(recipe)),
        options_(options),
        depth_(options.prefetch_factor.value_or(kMinDepth)) {
    pool_->require_owner();
    for (int i = 0; i < pool_->size(); ++i) lanes_.emplace_back(*pool_, i, recipe_);
  }

  std::size_t size() const override { return order_.size(); }
  std::size_t capacity() const override { return depth_ * lanes_.size(); }
  const Task& front() const override { return order_.front()->front(); }

  void submit(Task task, std::optional<int> worker) override {
    pool_->require_owner();
    Lane& lane = lanes_.at(worker.value_or(turn_++ % lanes_.size()));
    lane.push(std::move(task));
    order_.push_back(&lane);
    keep_busy(lane);
  }

  Batch take() override {
    pool_->require_owner();
    Lane& lane = *order_.front();
    keep_busy(lane);
    if (!lane.wait(options_.timeout ? deadline_after(*options_.timeout) : kNoDeadline)) {
      throw TimeoutError(strformat(
          "no batch came within the timeout of {} s: waiting for {}", options_.timeout->count(),
          describe_work(lane.front_slot().current_sample(), lane.front().indices)));
    }
    if (!options_.prefetch_factor) depth_ = std::min(depth_ + 1, depth_for(lane.front_slot()));
    order_.pop_front();
    return lane.pop();
  }

  std::optional<Batch> peek() override {
    return order_.empty() ? std::nullopt : order_.front()->peek();
  }

  void cancel() override {
    pool_->require_owner();
    for (Lane& lane : lanes_) lane.cancel();
    order_.clear();
    turn_ = 0;
  }

 private:
  // Tasks go out in groups, when the worker has used up half of what it was sent.
  void keep_busy(Lane& lane) const {
    if (options_.prefetch_factor || lane.sent() <= depth_ / 2) lane.flush();
  }

  std::shared_ptr<Pool> pool_;
  Recipe recipe_;
  PipelineOptions options_;
  std::size_t depth_;
  std::deque<Lane> lanes_;
  std::deque<Lane*> order_;
  std::size_t turn_ = 0;
};

}  // namespace

void PipelineOptions::validate() const {
  if (prefetch_factor) require_between("prefetch_factor", *prefetch_factor, 1, kMaxPrefetch);
  if (timeout && !(timeout->count() > 0)) {
    throw ConfigError(strformat("timeout must be positive, got {}", timeout->count()));
  }
}

std::unique_ptr<Pipeline> worker_pipeline(std::shared_ptr<Pool> pool, Recipe recipe,
                                          const PipelineOptions& options) {
  options.validate();
  return std::make_unique<WorkerPipeline>(std::move(pool), std::move(recipe), options);
}

}  // namespace rankwise::data
