#include "data/workers/worker_process.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/errors.h"
#include "base/process.h"
#include "data/workers/descriptors.h"
#include "net/socket.h"

namespace rankwise::data {

WorkerProcess::WorkerProcess(const StartWorker& start) : parent_pid_(::getpid()) {
  auto [our_commands, its_commands] = local_socket_pair();
  auto [our_descriptors, its_descriptors] = local_socket_pair();
  // Without process descriptors, the worker gets one that also becomes readable as we end.
  const Fd parent = open_process(parent_pid_);
  if (!parent) lifeline_ = local_socket_pair();
  StartedWorker started = start(
      {its_commands.get(), its_descriptors.get(), parent ? parent.get() : lifeline_.second.get()},
      {our_commands.get(), our_descriptors.get(), lifeline_.first.get()});
  commands_.emplace(std::move(our_commands), 0);
  descriptor_socket_ = std::move(our_descriptors);
  pid_ = started.pid;
  reaper_ = std::move(started.reaper);
  process_ = open_process(pid_);
}

WorkerProcess::~WorkerProcess() {
  if (is_ours()) end();
}

bool WorkerProcess::is_ours() const { return ::getpid() == parent_pid_; }

void WorkerProcess::send(std::string_view commands, std::vector<Fd> descriptors) {
  const std::lock_guard lock(mutex_);
  for (Fd& descriptor : descriptors) unsent_descriptors_.push_back(std::move(descriptor));
  flush(commands);
}

void WorkerProcess::flush(std::string_view commands) {
  try {
    commands.empty() ? static_cast<void>(commands_->flush()) : commands_->post(commands);
    while (!unsent_descriptors_.empty() &&
           try_send_descriptor(descriptor_socket_, unsent_descriptors_.front())) {
      unsent_descriptors_.pop_front();
    }
  } catch (const PeerError&) {
    unsent_descriptors_.clear();  // `wait` reports the death
  }
}

WorkerProcess::Event WorkerProcess::wait(const Fd& doorbell, Deadline deadline) {
  std::unique_lock lock(mutex_);
  flush();
  const short writable = commands_->unsent_bytes() > 0 ? POLLOUT : 0;
  std::array<pollfd, 4> signs{{
      {.fd = commands_->socket().get(), .events = writable},
      {.fd = process_.get(), .events = POLLIN},
      {.fd = doorbell.get(), .events = POLLIN},
      {.fd = unsent_descriptors_.empty() ? -1 : descriptor_socket_.get(), .events = POLLOUT},
  }};
  lock.unlock();
  if (!wait_for_any(signs, deadline)) return Event::timed_out;
  const bool died = (signs[0].revents & (POLLHUP | POLLERR)) != 0 || signs[1].revents != 0;
  return died ? Event::died : Event::woken;
}

std::string WorkerProcess::end() {
  const std::lock_guard lock(mutex_);
  if (!ending_.empty()) return ending_;
  // By descriptor where we can: if the program reaps all its children, the pid may be another's.
  process_ ? ::syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0)
           : ::kill(pid_, SIGKILL);
  const std::optional<int> status = reap();
  return ending_ = status ? describe_exit(*status) : "ended";
}

std::optional<int> WorkerProcess::reap() {
  int status = 0;
  if (!reaper_) {
    const bool reaped = TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0)) == pid_;
    return reaped ? std::optional(status) : std::nullopt;
  }
  // Its parent may be busy with a long import, and the status is only for a message.
  constexpr int kPatienceMilliseconds = 5000;
  ::shutdown(reaper_.get(), SHUT_WR);
  pollfd answer{.fd = reaper_.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&answer, 1, kPatienceMilliseconds));
  const bool told = ::recv(reaper_.get(), &status, sizeof status, MSG_DONTWAIT) == sizeof status;
  return told ? std::optional(status) : std::nullopt;
}

}  // namespace rankwise::data
