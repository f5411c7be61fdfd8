#include "agent/process/preloader.h"

#include <algorithm>
#include <csignal>

#include "agent/process/preload.h"
#include "agent/process/process_tree.h"
#include "base/descriptors.h"
#include "base/strformat.h"
#include "base/text.h"
#include "net/descriptor_passing.h"

namespace rankwise::agent {

constexpr Seconds kPreloadTimeout{600};

Preloader::Preloader(Reactor& reactor, Console& console, Children& children, const Fd& keeper,
                     const Environment& variables, std::function<void()> on_news)
    : console_(console),
      child_(children, Lifetime::pod),
      output_(reactor, console, OutputPlan{}),
      ready_by_(deadline_after(kPreloadTimeout)),
      elders_(children.all()) {
  auto [ours, theirs] = packet_socket_pair();
  set_nonblocking(socket_ = std::move(ours));
  watch_.emplace(reactor, socket_.get(), [this, on_news = std::move(on_news)] {
    read_answers();
    on_news();
  });
  auto [out, err] = output_.take_writers();
  StartRequest request{child_.id, kPreloadRequest, variables, std::move(out), std::move(err)};
  request.more.push_back(std::move(theirs));
  request.more.push_back(memory_file("rankwise-preload", preload_script()));
  request.send(keeper);
}

void Preloader::note_changes(const std::vector<std::string>& paths, const Environment& variables) {
  std::string list;
  for (const std::string& path : paths) list += path + '\0';
  const StartRequest request{0, kChangeRequest, variables, memory_file("rankwise-changes", list)};
  is_outdated_ = !is_ready() || !request.send(socket_);
  is_looking_ = true;
  ready_by_ = deadline_after(kPreloadTimeout);
}

bool Preloader::can_fork(const Environment& variables) {
  for (const auto& [name, value] : variables) {
    const auto read = reads_.find(name);
    if (read == reads_.end() || read->second.value == value) continue;
    if (!std::exchange(has_told_of_reads_, true)) {
      console_.say(LogLevel::warning,
                   strformat("ranks start cold: {} reads {} on import, which each rank must do for "
                             "itself; leave it out of preload",
                             read->second.module, name));
    }
    return false;
  }
  return true;
}

void Preloader::kill() {
  output_.drain();
  if (child_.pid != 0 && !child_.ended_at) ::kill(-child_.pid, SIGKILL);
}

Deadline Preloader::advance(Time now) {
  if (!is_ready() && now >= ready_by_) {
    failure_ = strformat("preloading took more than {:g} s", kPreloadTimeout.count());
  }
  return std::min(output_.advance(now), is_ready() ? kNoDeadline : ready_by_);
}

void Preloader::read_answers() {
  while (const std::optional<Parcel> answer = receive_parcel(socket_, kMaxPacketBytes)) {
    if (answer->bytes.empty()) {
      failure_ = failure_.value_or("the preload interpreter ended");
      return;
    }
    handle(answer->bytes);
  }
}

void Preloader::handle(const std::string& answer) {
  const std::string kind = answer.substr(0, answer.find(' '));
  if (kind == "outdated") {
    is_outdated_ = true;
  } else if (kind == "ready" && has_imported_) {
    is_looking_ = false;
  } else if (kind == "ready") {
    const auto is_new = [&](pid_t pid) {
      return is_running(pid) && std::ranges::count(elders_, pid) == 0;
    };
    // Ranks would share it, and the end of the first attempt would kill it.
    if (std::ranges::count_if(child_.children.all(), is_new) > 1) {
      failure_ = "a preloaded module started a process, which does not survive a restart";
    }
    has_imported_ = !failure_;
    if (has_imported_) StartRequest{0, kAcceptedNotice}.send(socket_);
  } else if (kind == "read") {  // read MODULE NAME[=VALUE]
    const std::size_t name = answer.find(' ', kind.size() + 1) + 1;
    const std::size_t equals = answer.find('=', name);
    Read& read = reads_[answer.substr(name, equals - name)];
    read.module = harmless_tail(answer.substr(kind.size() + 1, name - kind.size() - 2), 200);
    if (equals != answer.npos) read.value = answer.substr(equals + 1);
  } else if (kind == "refused") {
    failure_ = harmless_tail(answer.substr(kind.size() + 1), kMaxPacketBytes);
  } else {
    child_.children.note(answer);
  }
}

}  // namespace rankwise::agent
