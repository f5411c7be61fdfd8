#include "rankwise/data_loader.h"

#include "base/process.h"
#include "data/limits.h"
#include "data/workers/feed.h"
#include "data/workers/pool.h"
#include "data/workers/worker.h"
#include "state/child_role.h"

namespace rankwise {
namespace {

constexpr const char* kWorkerRole = "loader-worker";

[[maybe_unused]] const bool kRegistered =
    register_child_role(kWorkerRole, []() -> int { data::serve_batches({}, nullptr); });

std::shared_ptr<data::Pool> start_workers(int count) {
  SpawnOptions command{.arguments = program_arguments("a loader with workers"),
                       .program = "/proc/self/exe",
                       .environment = data::worker_variables()};
  command.environment.merge(current_environment());
  command.environment[kChildRoleVariable] = kWorkerRole;
  return std::make_shared<data::Pool>(
      count, [command](const data::WorkerEnds& ends, const std::vector<int>&) mutable {
        constexpr data::WorkerEnds kAfterExec;
        command.descriptors = {{kAfterExec.commands, ends.commands},
                               {kAfterExec.descriptors, ends.descriptors},
                               {kAfterExec.parent, ends.parent}};
        return data::StartedWorker{spawn(command)};
      });
}

void validate(const LoaderOptions& options) {
  data::require_between("num_workers", options.num_workers, 0, data::kMaxWorkers);
  if (options.workers && options.num_workers != 0) {
    throw ConfigError("give a loader either num_workers or workers, not both");
  }
  data::PipelineOptions{options.prefetch_factor, options.timeout}.validate();
}

}  // namespace

WorkerPool::WorkerPool(int num_workers) : pool_(start_workers(num_workers)) {}
int WorkerPool::size() const { return pool_->size(); }
std::vector<int> WorkerPool::pids() const { return pool_->pids(); }

struct DataLoader::Parts {
  Parts(const data::OpenedDataset& opened, const LoaderOptions& options)
      : plan({.dataset_size = opened.reader->size(),
              .batch_size = options.batch_size,
              .global_batch_size = options.global_batch_size,
              .shuffle = options.shuffle,
              .drop_last = options.drop_last,
              .shard = options.shard ? data::Shard::of_this_rank() : data::Shard{}}),
        cursor({.dataset_size = opened.reader->size(),
                .shuffle = options.shuffle,
                .seed = options.seed,
                .files = opened.files.contents,
                .splits = options.shard}) {
    if (options.shard && options.global_batch_size)
      data::check_at_other_sizes(options.batch_size, *options.global_batch_size);
  }

  data::Plan plan;
  data::Cursor cursor;
  /// Unless an iterator holds it.
  data::Loop loop;
  std::shared_ptr<data::Pool> pool;
  std::unique_ptr<data::Pipeline> pipeline;
  std::optional<data::Feed> feed;
  std::size_t valid = 0;
};

DataLoader::DataLoader(const Dataset& dataset, const LoaderOptions& options) {
  validate(options);
  const auto opened = data::OpenedDataset::open(dataset);
  parts_ = std::make_unique<Parts>(opened, options);
  if (options.workers || options.num_workers > 0) {
    parts_->pool = options.workers ? options.workers->pool_ : start_workers(options.num_workers);
    parts_->pipeline =
        data::worker_pipeline(parts_->pool, data::native_recipe(dataset, opened, options.collate),
                              {options.prefetch_factor, options.timeout});
  } else {
    parts_->pipeline = data::inline_pipeline(
        data::native_producer(opened.reader, options.collate ? options.collate->open() : nullptr));
  }
  parts_->feed.emplace(parts_->plan, parts_->cursor, *parts_->pipeline);
}

DataLoader::DataLoader(DataLoader&&) noexcept = default;
DataLoader& DataLoader::operator=(DataLoader&&) noexcept = default;
DataLoader::~DataLoader() = default;

DataLoader::Iterator DataLoader::begin() {
  start_epoch();
  return Iterator(*this, std::move(parts_->loop));
}

void DataLoader::start_epoch() {
  parts_->loop = parts_->cursor.start_epoch();
  parts_->feed->seek();
}

std::optional<Batch> DataLoader::next() {
  std::optional<Batch> batch = parts_->feed->next();
  if (batch) parts_->valid = batch->valid();
  return batch;
}

std::uint64_t DataLoader::size() const { return parts_->plan.rounds(); }
std::uint64_t DataLoader::accumulation() const { return parts_->plan.accumulation(); }
std::size_t DataLoader::valid() const { return parts_->valid; }
std::uint64_t DataLoader::epoch() const { return parts_->cursor.announce_epoch(); }
void DataLoader::set_epoch(std::uint64_t epoch) { parts_->cursor.set_epoch(epoch); }
Config DataLoader::state_dict() const { return parts_->cursor.state_dict(); }
void DataLoader::load_state_dict(const Config& state) { parts_->cursor.load_state_dict(state); }
void DataLoader::hold_position() { parts_->cursor.hold_position(); }
double DataLoader::wait_seconds() const { return parts_->cursor.wait_seconds(); }

std::vector<int> DataLoader::worker_pids() const {
  return parts_->pool ? parts_->pool->pids() : std::vector<int>{};
}

}  // namespace rankwise
