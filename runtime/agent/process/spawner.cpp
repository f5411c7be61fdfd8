#include "agent/process/spawner.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <sstream>

#include "agent/process/preload.h"
#include "agent/process/process_tree.h"
#include "base/descriptors.h"
#include "base/errors.h"
#include "base/strformat.h"
#include "base/text.h"
#include "net/descriptor_passing.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kPreloadTimeout{600};

Child killed_child() { return {.ended_at = Clock::now(), .wait_status = SIGKILL}; }

template <class... Fds>
std::vector<Fd> list_of(Fds... descriptors) {
  std::vector<Fd> list;
  (list.push_back(std::move(descriptors)), ...);
  return list;
}

}  // namespace

Spawner::Spawner(Reactor& reactor, Console& console, Keeper keeper)
    : reactor_(reactor), console_(console), keeper_(std::move(keeper)) {
  keeper_watch_.emplace(reactor_, keeper_.socket.get(), [this] {
    if (!read_answers(keeper_.socket)) throw KeeperLost("the ranks' parent process was killed");
  });
}

Spawner::~Spawner() {
  keeper_watch_.reset();
  keeper_.socket.reset();
  int status = -1;
  ::waitpid(keeper_.pid, &status, WUNTRACED);
  if (status != 0) kill_all_descendants(keeper_.bystanders);
}

void Spawner::start_preloading() {
  auto [ours, theirs] = packet_socket_pair();
  set_nonblocking(ours);
  interpreter_ = std::make_unique<Interpreter>();
  Interpreter& interpreter = *interpreter_;
  interpreter.output = std::make_unique<ProcessOutput>(reactor_, console_, OutputPlan{});
  auto [out, err] = interpreter.output->take_writers();
  Request request = make_request(kPreloadRequest, {},
                                 list_of(std::move(out), std::move(err), std::move(theirs),
                                         memory_file("rankwise-preload", preload_script())));
  interpreter.child = request.child;
  interpreter.ready_by = deadline_after(kPreloadTimeout);
  interpreter.socket = std::move(ours);
  interpreter.watch.emplace(reactor_, interpreter.socket.get(), [this] {
    if (!read_answers(interpreter_->socket) || refusal_) {
      go_cold(refusal_.value_or("the preload interpreter ended"));
    }
  });
  send(keeper_.socket, request);
}

std::shared_ptr<const Child> Spawner::start(const Environment& variables, Fd out, Fd err) {
  waiting_.push_back(
      make_request(kRankRequest, variables, list_of(std::move(out), std::move(err))));
  std::shared_ptr<const Child> child = waiting_.back().child;
  send_waiting();
  return child;
}

void Spawner::cancel_waiting() {
  for (const Request& request : std::exchange(waiting_, {})) *request.child = killed_child();
}

std::vector<pid_t> Spawner::rank_processes() const {
  std::vector<pid_t> processes = descendants_of(keeper_.pid);
  if (!interpreter_) return processes;
  // Until it is ready, whatever runs is the interpreter or something that an import started.
  if (!interpreter_->is_ready()) return {};
  std::erase_if(processes, [&](pid_t pid) {
    return pid == interpreter_->child->pid || interpreter_->helpers.contains(pid);
  });
  return processes;
}

Deadline Spawner::advance(Time now) {
  if (interpreter_ && !interpreter_->is_ready() && now >= interpreter_->ready_by) {
    go_cold(strformat("preloading took more than {:g} s", kPreloadTimeout.count()));
  }
  if (!interpreter_) return kNoDeadline;
  return std::min(interpreter_->output->advance(now),
                  interpreter_->is_ready() ? kNoDeadline : interpreter_->ready_by);
}

Spawner::Request Spawner::make_request(const char* kind, const Environment& variables,
                                       std::vector<Fd> descriptors) {
  Request request{next_id_++, "", std::move(descriptors), std::make_shared<Child>(), variables};
  const auto add = [&](const std::string& field) { request.packet += field + '\0'; };
  add(kind);
  add(std::to_string(request.id));
  for (const auto& [name, value] : variables) add(strformat("{}={}", name, value));
  return request;
}

bool Spawner::send(const Fd& socket, Request& request) {
  std::vector<int> numbers;
  numbers.reserve(request.descriptors.size());
  for (const Fd& descriptor : request.descriptors) numbers.push_back(descriptor.get());
  try {
    if (!send_parcel(socket, request.packet, numbers)) return false;
  } catch (const SystemError& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;
    return false;  // reading the socket deals with its end
  }
  const long id = request.id;
  unanswered_[id] = std::move(request);
  return true;
}

void Spawner::send_waiting() {
  if (interpreter_ && !interpreter_->is_ready()) return;
  while (!waiting_.empty()) {
    Request& request = waiting_.front();
    if (!send(can_fork(request) ? interpreter_->socket : keeper_.socket, request)) return;
    waiting_.pop_front();
  }
}

bool Spawner::can_fork(const Request& request) {
  if (!interpreter_) return false;
  for (const auto& [name, value] : request.variables) {
    const auto read = interpreter_->reads.find(name);
    if (read == interpreter_->reads.end() || read->second.value == value) continue;
    if (!std::exchange(interpreter_->has_told_of_reads, true)) {
      console_.say(LogLevel::warning,
                   strformat("ranks start cold: {} reads {} on import, which each rank must do for "
                             "itself; leave it out of preload",
                             read->second.module, name));
    }
    return false;
  }
  return true;
}

bool Spawner::read_answers(const Fd& socket) {
  while (const std::optional<Parcel> answer = receive_parcel(socket, kMaxPacketBytes)) {
    if (answer->bytes.empty()) return false;
    handle(answer->bytes);
  }
  send_waiting();
  return true;
}

void Spawner::handle(const std::string& answer) {
  std::istringstream words(answer);
  std::string kind;
  long subject = 0;
  int value = 0;
  words >> kind >> subject >> value;
  if (kind == "ready") {
    // Ranks would share it, and the end of the first attempt would kill it.
    if (std::ranges::count_if(descendants_of(keeper_.pid), is_running) > 1) {
      refusal_ = "a preloaded module started a process, which does not survive a restart";
    }
    interpreter_->has_imported = !refusal_;
  } else if (kind == "read") {  // read MODULE NAME[=VALUE]
    const std::size_t name = answer.find(' ', kind.size() + 1) + 1;
    const std::size_t equals = answer.find('=', name);
    Read& read = interpreter_->reads[answer.substr(name, equals - name)];
    read.module = harmless_tail(answer.substr(kind.size() + 1, name - kind.size() - 2), 200);
    if (equals != answer.npos) read.value = answer.substr(equals + 1);
  } else if (kind == "refused") {
    refusal_ = harmless_tail(answer.substr(kind.size() + 1), kMaxPacketBytes);
  } else if (kind == "helper") {
    interpreter_->helpers.insert(static_cast<pid_t>(subject));
  } else if (kind == "exited") {
    if (interpreter_) interpreter_->helpers.erase(static_cast<pid_t>(subject));
    if (const auto entry = running_.extract(static_cast<pid_t>(subject))) {
      entry.mapped()->ended_at = Clock::now();
      entry.mapped()->wait_status = value;
    }
  } else if (const auto entry = unanswered_.extract(subject)) {
    const std::shared_ptr<Child>& child = entry.mapped().child;
    *child = kind == "started" ? Child{.pid = value, .started_at = Clock::now()}
                               : Child{.ended_at = Clock::now(), .start_error = value};
    if (child->pid != 0) running_[child->pid] = child;
  }
}

void Spawner::go_cold(const std::string& reason) {
  interpreter_->output->drain();
  console_.say(LogLevel::warning, strformat("ranks start cold: {}", reason));
  const Child& child = *interpreter_->child;
  if (child.pid != 0 && !child.ended_at) ::kill(-child.pid, SIGKILL);
  if (interpreter_->is_ready()) {
    // These may or may not exist. Failing them ends the attempt, which leaves nothing.
    for (const auto& [id, request] : std::exchange(unanswered_, {}))
      *request.child = killed_child();
  }
  interpreter_.reset();
  send_waiting();
}

}  // namespace rankwise::agent
