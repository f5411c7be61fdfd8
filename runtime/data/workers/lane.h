#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "data/workers/pool.h"
#include "data/workers/producer.h"
#include "data/workers/slot.h"

namespace rankwise::data {

/// One loader's queue of tasks at one worker, with the slots that they are made in. If the worker
/// dies, the lane gives the unfinished tasks to its successor.
class Lane {
 public:
  /// `pool` and `recipe` must outlive the lane.
  Lane(Pool& pool, int index, const Recipe& recipe);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  std::size_t size() const { return pending_.size(); }
  const Task& front() const { return pending_.front().task; }
  /// How many of the tasks the worker has been sent.
  std::size_t sent() const { return size() - unsent_; }

  /// Queues a task for the next `flush`, so that one system call can carry many.
  void push(Task task);
  void flush();
  void cancel();

  /// Waits until the first task is done or has failed for good. False at the deadline.
  bool wait(Deadline deadline);
  /// After `wait`: what the first task has cost.
  const Slot& front_slot() const { return *pending_.front().slot; }
  /// After `wait`: removes the first task, and returns its batch or throws its DataError.
  Batch pop();
  /// The first task's batch, if it is made.
  std::optional<Batch> peek();

 private:
  struct Pending {
    Task task;
    std::shared_ptr<Slot> slot;
    int deaths = 0;
    /// Set when the lane gives up on the task.
    std::string failure;

    bool finished() const { return !failure.empty() || slot->done(); }
  };

  void attach(std::shared_ptr<WorkerProcess> worker);
  void order(Pending& pending);
  std::size_t free_slot();
  std::size_t slots_in_use() const;
  void recover();

  Pool& pool_;
  int index_;
  const Recipe& recipe_;
  std::uint64_t id_;
  Fd doorbell_;
  std::shared_ptr<WorkerProcess> worker_;
  std::vector<std::shared_ptr<Slot>> slots_;
  std::deque<Pending> pending_;

  std::string commands_;
  std::vector<Fd> descriptors_;
  std::size_t unsent_ = 0;
};

}  // namespace rankwise::data
