#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "rankwise/batch.h"
#include "rankwise/config.h"
#include "rankwise/dataset.h"

namespace rankwise {
namespace data {
class Pool;
}

/// Worker processes that loaders can share. Each executes this program again, with the GPUs hidden,
/// so `main` must call `init` first. Copies are handles to the same workers, which end with the
/// last handle or loader, or with this process. Thread-safe.
class WorkerPool {
 public:
  /// Starts from 1 to 1,024 workers, without waiting for them.
  explicit WorkerPool(int num_workers);

  int size() const;
  /// A pid changes only when its worker died and was replaced.
  std::vector<int> pids() const;

 private:
  friend class DataLoader;
  std::shared_ptr<data::Pool> pool_;
};

struct LoaderOptions {
  /// Samples in each of a replica's batches.
  std::int64_t batch_size = 1;
  bool shuffle = false;
  /// Workers of this loader's own, or shared ones. With neither, the caller makes the batches.
  int num_workers = 0;
  std::optional<WorkerPool> workers;
  /// The default stacks each array of the samples along a new first axis.
  std::optional<Collate> collate;
  bool drop_last = false;
  /// All ranks must give the same one. The default follows `set_seed`, else RANKWISE_SEED, else 0,
  /// and differs from that of the program's other loaders.
  std::optional<std::uint64_t> seed;
  /// Whether each data-parallel replica gets its own slice of every step.
  bool shard = true;
  /// Batches that each worker makes ahead. The default is 2, and more while batches are small.
  std::optional<int> prefetch_factor;
  /// The longest wait for one batch.
  std::optional<std::chrono::duration<double>> timeout;
  /// Samples in an optimizer step, at any size of the job: `accumulation()` batches on each
  /// replica.
  std::optional<std::int64_t> global_batch_size;
};

/// Walks one epoch of a loader, for range-based `for`.
template <class Loader>
class BatchIterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;

  /// The end of `loop` tells the loader that the loop was left.
  explicit BatchIterator(Loader& loader, std::shared_ptr<void> loop = {})
      : loader_(&loader), loop_(std::move(loop)), batch_(loader.next()) {}

  const Batch& operator*() const { return *batch_; }
  const Batch* operator->() const { return &*batch_; }
  BatchIterator& operator++() {
    batch_.reset();  // frees its memory for the batch that `next` orders
    batch_ = loader_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t) const { return !batch_; }

 private:
  Loader* loader_;
  std::shared_ptr<void> loop_;
  std::optional<Batch> batch_;
};

/// Batches of a dataset, in an order that depends only on the seed and the epoch.
///
///     for (const Batch& batch : loader) ...   // one epoch
///
/// Bad options and states throw ConfigError. A sample that throws, or keeps killing its worker,
/// throws DataError; `next` then goes on with the following batch. After TimeoutError it waits for
/// the same batch again. Use a loader from one thread at a time.
class DataLoader {
 public:
  using Iterator = BatchIterator<DataLoader>;

  explicit DataLoader(const Dataset& dataset, const LoaderOptions& options = {});
  DataLoader(DataLoader&&) noexcept;
  DataLoader& operator=(DataLoader&&) noexcept;
  ~DataLoader();

  /// Calls `start_epoch` and fetches the first batch.
  Iterator begin();
  std::default_sentinel_t end() const { return {}; }

  /// Starts the next epoch or, after `set_epoch` or `load_state_dict`, the one that they chose.
  void start_epoch();
  /// The next batch of the started epoch; nothing at its end.
  std::optional<Batch> next();

  /// Batches in a whole epoch: the same on every rank.
  std::uint64_t size() const;
  /// Batches in an optimizer step, which is 1 without a `global_batch_size`.
  std::uint64_t accumulation() const;
  /// `valid()` of the latest batch.
  std::size_t valid() const;
  /// The epoch of `state_dict()`, which moves on as an epoch's last batch is delivered.
  std::uint64_t epoch() const;
  /// Chooses the next iteration's epoch. A position just loaded in that epoch is kept.
  void set_epoch(std::uint64_t epoch);

  /// The epoch and the samples delivered in it: the same on every rank.
  Config state_dict() const;
  /// Works at any world size and batch size, but needs the same dataset length and `shuffle`, the
  /// same seed if one was given, and in mid-epoch the same files.
  void load_state_dict(const Config& state);

  /// The total time that the caller has waited for batches.
  double wait_seconds() const;
  std::vector<int> worker_pids() const;

 private:
  friend class DeviceLoader;
  void hold_position();

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rankwise
