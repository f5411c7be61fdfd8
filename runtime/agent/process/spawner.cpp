#include "agent/process/spawner.h"

#include <sys/wait.h>

#include "agent/process/process_tree.h"
#include "net/descriptor_passing.h"
#include "protocol/variables.h"

namespace rankwise::agent {

Spawner::Spawner(Reactor& reactor, Console& console, Keeper keeper)
    : reactor_(reactor), console_(console), keeper_(std::move(keeper)), children_(keeper_.pid) {
  keeper_watch_.emplace(reactor_, keeper_.socket.get(), [this] { read_keeper(); });
}

Spawner::~Spawner() {
  keeper_watch_.reset();
  keeper_.socket.reset();
  int status = -1;
  ::waitpid(keeper_.pid, &status, WUNTRACED);
  if (status != 0) kill_all_descendants(keeper_.bystanders);
}

void Spawner::start_preloading() {
  preloads_ = true;
  preloader_.emplace(reactor_, console_, children_, keeper_.socket, preloader_variables_,
                     [this] { follow_preloader(); });
}

void Spawner::await_code(bool is_awaited) {
  if (std::exchange(awaits_code_, is_awaited) && !is_awaited) send_waiting();
}

void Spawner::note_code(const std::string& version, const std::vector<std::string>& changed_paths) {
  preloader_variables_[protocol::kCodeVersion] = version;
  if (preloader_) {
    preloader_->note_changes(changed_paths, preloader_variables_);
    follow_preloader();
  } else if (preloads_) {
    start_preloading();  // the new code may have mended what kept it from that
  }
}

std::unique_ptr<Child> Spawner::start(const Environment& variables, Fd out, Fd err,
                                      const char* kind) {
  auto child = std::make_unique<Child>(children_, Lifetime::attempt);
  waiting_.push_back({child->id, kind, variables, std::move(out), std::move(err)});
  send_waiting();
  return child;
}

void Spawner::cancel_waiting() {
  for (const StartRequest& request : std::exchange(waiting_, {})) {
    if (Child* child = children_.find(request.child_id)) child->count_as_killed();
  }
}

std::vector<pid_t> Spawner::attempt_processes() const {
  // Until it is ready, whatever runs is the interpreter or something that an import started.
  if (preloader_ && !preloader_->is_ready()) return {};
  return children_.of_attempt();
}

Deadline Spawner::advance(Time now) {
  if (!preloader_) return kNoDeadline;
  const Deadline next = preloader_->advance(now);
  if (preloader_->failure()) follow_preloader();
  return next;
}

void Spawner::read_keeper() {
  while (const std::optional<Parcel> answer = receive_parcel(keeper_.socket, kMaxPacketBytes)) {
    if (answer->bytes.empty()) throw KeeperLost("the ranks' parent process was killed");
    children_.note(answer->bytes);
  }
  send_waiting();
}

void Spawner::follow_preloader() {
  if (preloader_->is_outdated()) {
    preloader_->kill();
    console_.say(LogLevel::info, "preloading again, because the push has changed what was loaded");
    start_preloading();
  } else if (const std::optional<std::string> failure = preloader_->failure()) {
    preloader_->kill();
    console_.say(LogLevel::warning, "ranks start cold: " + *failure);
    preloader_.reset();
    // Those that it was asked for may or may not exist. Failing them ends the attempt, which leaves
    // nothing.
    std::set<long> unsent;
    for (const StartRequest& request : waiting_) unsent.insert(request.child_id);
    children_.give_up_unanswered(unsent);
  }
  send_waiting();
}

void Spawner::send_waiting() {
  if (!is_warm()) return;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const StartRequest& request = waiting_.front();
    const bool can_fork = preloader_ && std::string_view(request.kind) == kRankRequest &&
                          preloader_->can_fork(request.variables);
    if (!request.send(can_fork ? preloader_->socket() : keeper_.socket)) return;
  }
}

}  // namespace rankwise::agent
