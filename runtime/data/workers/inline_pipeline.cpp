#include <deque>

#include "data/describe.h"
#include "data/workers/pipeline.h"

namespace rankwise::data {
namespace {

class InlinePipeline final : public Pipeline {
 public:
  explicit InlinePipeline(std::unique_ptr<Producer> producer) : producer_(std::move(producer)) {}

  std::size_t size() const override { return tasks_.size(); }
  std::size_t capacity() const override { return 1; }
  const Task& front() const override { return tasks_.front(); }
  void submit(Task task, std::optional<int> /*worker*/) override {
    tasks_.push_back(std::move(task));
  }
  std::optional<Batch> peek() override { return std::nullopt; }
  void cancel() override { tasks_.clear(); }

  Batch take() override {
    const auto storage = std::make_shared<Sample>();
    std::atomic<std::uint64_t> current_sample{kNoSample};
    try {
      producer_->produce(front(), current_sample, *storage);
    } catch (const DataError&) {
      tasks_.pop_front();
      throw;
    }
    Batch batch(storage->arrays(), storage, std::move(tasks_.front().indices), front().valid);
    tasks_.pop_front();
    return batch;
  }

 private:
  std::unique_ptr<Producer> producer_;
  std::deque<Task> tasks_;
};

}  // namespace

std::unique_ptr<Pipeline> inline_pipeline(std::unique_ptr<Producer> producer) {
  return std::make_unique<InlinePipeline>(std::move(producer));
}

}  // namespace rankwise::data
