#include "agent/output/console.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/descriptors.h"
#include "base/errors.h"
#include "base/log.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kMaxQueuedBytes = 1 << 20;

struct Item {
  /// Empty for a log message.
  std::shared_ptr<Sink> sink;
  std::string bytes;
  LogLevel level = LogLevel::info;

  std::size_t cost() const { return sizeof(Item) + bytes.size(); }
};

std::shared_ptr<Sink> standard_sink(std::string name, int fd) {
  return std::make_shared<Sink>(Sink{std::move(name), Fd(::fcntl(fd, F_DUPFD_CLOEXEC, 3))});
}

bool is_same_file(int first, int second) {
  struct stat a{}, b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

bool is_unread_pipe(int fd) {
  struct stat file{};
  int unread = 0;
  return ::fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode) && ::ioctl(fd, FIONREAD, &unread) == 0 &&
         unread > 0;
}

}  // namespace

struct Console::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Item> items;
  bool is_closed = false;
  bool is_awaited = false;
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> reader_has_left = false;
  Fd wakeup{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};

  void push(Item item) {
    const std::scoped_lock lock(mutex);
    bytes += item.cost();
    items.push_back(std::move(item));
    changed.notify_one();
  }

  void write_until_closed() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !items.empty(); });
      if (is_closed) return;
      const Item item = std::move(items.front());
      items.pop_front();
      lock.unlock();
      write(item);
      lock.lock();
      const bool was_full = bytes.fetch_sub(item.cost()) >= kMaxQueuedBytes;
      if ((was_full && bytes < kMaxQueuedBytes) || (is_awaited && bytes == 0)) wake();
    }
  }

  void write(const Item& item) {
    if (!item.sink) return log(item.level, item.bytes);
    if (write_all(item.sink->fd.get(), item.bytes)) return;
    const int error = errno;
    if (std::exchange(item.sink->has_failed, true)) return;
    log_warning("{}", SystemError("output is lost: cannot write " + item.sink->name, error).what());
    if (error == EPIPE) reader_has_left = true;
    wake();
  }

  void wake() const { ::eventfd_write(wakeup.get(), 1); }
};

Console::Console(Reactor& reactor)
    : out_(standard_sink("standard output", STDOUT_FILENO)),
      // One terminal has one unfinished line.
      err_(is_same_file(STDOUT_FILENO, STDERR_FILENO)
               ? out_
               : standard_sink("standard error", STDERR_FILENO)),
      queue_(std::make_shared<Queue>()),
      wakeup_watch_(reactor, queue_->wakeup.get(), [this] {
        eventfd_t ignored = 0;
        ::eventfd_read(queue_->wakeup.get(), &ignored);
      }) {
  std::thread([queue = queue_] { queue->write_until_closed(); }).detach();
}

Console::~Console() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_one();
}

void Console::write(const std::shared_ptr<Sink>& sink, std::string bytes) {
  queue_->push({sink, std::move(bytes)});
}

void Console::say(LogLevel level, std::string message) {
  if (level == LogLevel::debug && is_full()) return;
  if (level != LogLevel::debug && std::exchange(err_->open_line_of, nullptr)) write(err_, "\n");
  queue_->push({nullptr, std::move(message), level});
}

bool Console::is_full() const { return queue_->bytes >= kMaxQueuedBytes; }

bool Console::is_drained() const {
  const std::scoped_lock lock(queue_->mutex);
  queue_->is_awaited = true;
  return queue_->bytes == 0;
}

bool Console::has_unread_output() const {
  return is_unread_pipe(out_->fd.get()) || is_unread_pipe(err_->fd.get());
}

bool Console::reader_has_left() const { return queue_->reader_has_left; }

}  // namespace rankwise::agent
