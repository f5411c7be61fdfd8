#include "data/workers/lane.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>

#include "base/errors.h"
#include "base/log.h"
#include "data/describe.h"
#include "data/workers/commands.h"
#include "data/workers/descriptors.h"

namespace rankwise::data {
namespace {

constexpr int kMaxDeathsPerTask = 3;
/// A consumer that keeps more of one worker's batches than this gets copies.
constexpr std::size_t kMaxLeases = 4;

std::atomic<std::uint64_t> next_id{0};

bool is_free(const std::shared_ptr<Slot>& slot) { return slot.use_count() == 1; }

}  // namespace

Lane::Lane(Pool& pool, int index, const Recipe& recipe)
    : pool_(pool),
      index_(index),
      recipe_(recipe),
      id_(next_id++),
      doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!doorbell_) throw_errno("cannot make a loader's doorbell");
  attach(pool_.worker(index_));
}

Lane::~Lane() {
  if (!worker_->is_ours()) return;
  cancel();
  pack_into(commands_, Command::close, id_);
  try {
    flush();
  } catch (const Error& error) {
    log_warning("a worker keeps the dataset of a closed loader: {}", error.what());
  }
}

void Lane::attach(std::shared_ptr<WorkerProcess> worker) {
  std::vector<Fd> descriptors;
  descriptors.push_back(duplicate(doorbell_));
  if (recipe_.foreign) descriptors.push_back(duplicate(recipe_.foreign));
  descriptors_ = std::move(descriptors);
  worker_ = std::move(worker);
  slots_.clear();
  commands_.clear();
  pack_into(commands_, Command::open, id_, index_, pool_.size(), recipe_.native);
}

void Lane::push(Task task) {
  Pending pending{.task = std::move(task)};
  order(pending);
  pending_.push_back(std::move(pending));
  ++unsent_;
}

void Lane::order(Pending& pending) {
  const std::size_t number = free_slot();
  pending.slot = slots_[number];
  const Task& task = pending.task;
  pack_into(commands_, Command::produce, id_, number, pending.slot->issue_ticket(), task.seed,
            task.epoch, task.indices, task.details, task.blend_turn);
}

std::size_t Lane::free_slot() {
  const std::size_t number = std::ranges::find_if(slots_, is_free) - slots_.begin();
  if (number == slots_.size()) {
    Fd memory = make_shared_memory(kFirstSlotBytes);
    slots_.push_back(std::make_shared<Slot>(memory));
    descriptors_.push_back(std::move(memory));
    pack_into(commands_, Command::add_slot, id_);
  }
  return number;
}

std::size_t Lane::slots_in_use() const {
  return slots_.size() - std::ranges::count_if(slots_, is_free);
}

void Lane::flush() {
  unsent_ = 0;
  if (commands_.empty()) return;
  worker_->send(std::exchange(commands_, {}), std::exchange(descriptors_, {}));
}

void Lane::cancel() {
  for (const Pending& pending : pending_) pending.slot->issue_ticket();
  pending_.clear();
  unsent_ = 0;
}

bool Lane::wait(Deadline deadline) {
  const Pending& first = pending_.front();
  while (!first.finished() && first.slot->request_doorbell()) {
    flush();
    const WorkerProcess::Event event = worker_->wait(doorbell_, deadline);
    if (event == WorkerProcess::Event::timed_out) return first.finished();
    if (event == WorkerProcess::Event::died && !first.finished()) recover();
    eventfd_t rings = 0;
    ::eventfd_read(doorbell_.get(), &rings);
  }
  return true;
}

// A worker takes its tasks in order, so only the first unfinished one can have killed it.
void Lane::recover() {
  const std::string ending = worker_->end();
  Pending& first = pending_.front();
  const std::string work = describe_work(first.slot->current_sample(), first.task.indices);
  if (++first.deaths < kMaxDeathsPerTask) {
    log_warning("loader worker {} (pid {}) {} before it had made {}; its successor will try again",
                index_, worker_->pid(), ending, work);
  } else {
    first.failure =
        strformat("{} workers in a row died making {}; the last {}", first.deaths, work, ending);
  }
  attach(pool_.replace(index_, *worker_));
  for (Pending& pending : pending_) {
    try {
      if (!pending.finished()) order(pending);
    } catch (const Error& error) {
      pending.failure = error.what();  // or the consumer would wait for it forever
    }
  }
  flush();
}

std::optional<Batch> Lane::peek() {
  const Pending& first = pending_.front();
  if (!first.slot->done() || first.slot->failed()) return std::nullopt;
  return first.slot->read(first.task, false);
}

Batch Lane::pop() {
  const bool copy = slots_in_use() >= pending_.size() + kMaxLeases;
  Pending first = std::move(pending_.front());
  pending_.pop_front();
  if (!first.failure.empty()) throw DataError(first.failure);
  return first.slot->read(std::move(first.task), copy);
}

}  // namespace rankwise::data
