#include "agent/process/children.h"

#include <unistd.h>

#include <csignal>
#include <sstream>

#include "agent/process/process_tree.h"
#include "base/errors.h"
#include "base/strformat.h"
#include "net/descriptor_passing.h"

namespace rankwise::agent {

Child::Child(Children& children, Lifetime lifetime)
    : children(children), id(children.next_id_++), lifetime(lifetime) {
  children.by_id_[id] = this;
}

Child::~Child() {
  children.by_id_.erase(id);
  if (lifetime == Lifetime::pod) children.helpers_.clear();
}

void Child::count_as_killed() {
  ended_at = Clock::now();
  wait_status = SIGKILL;
}

bool StartRequest::send(const Fd& socket) const {
  std::string packet = strformat("{}{}{}{}", kind, '\0', child_id, '\0');
  for (const auto& [name, value] : variables) packet += strformat("{}={}{}", name, value, '\0');
  std::vector<int> descriptors;
  if (out) descriptors.push_back(out.get());
  if (err) descriptors.push_back(err.get());
  for (const Fd& descriptor : more) descriptors.push_back(descriptor.get());
  try {
    return send_parcel(socket, packet, descriptors);
  } catch (const SystemError& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;
    return false;
  }
}

Child* Children::find(long id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

void Children::note(const std::string& answer) {
  std::string kind;
  int subject = 0;
  int value = 0;
  std::istringstream(answer) >> kind >> subject >> value;
  if (kind == "helper") {
    helpers_.insert(subject);
  } else if (kind == "exited") {
    helpers_.erase(subject);
    const auto entry = running_.extract(subject);
    if (Child* child = entry ? find(entry.mapped()) : nullptr) {
      child->ended_at = Clock::now();
      child->wait_status = value;
    }
  } else if (Child* child = find(subject); child != nullptr && !child->ended_at) {
    if (kind == "started") {
      running_[child->pid = value] = child->id;
      child->started_at = Clock::now();
    } else {
      child->start_error = value;
      child->ended_at = Clock::now();
    }
  }
}

std::vector<pid_t> Children::all() const { return descendants_of(keeper_); }

std::vector<pid_t> Children::of_attempt() const {
  std::vector<pid_t> processes = all();
  const auto stays = [&](pid_t pid) {
    const Child* child = running_.contains(pid) ? find(running_.at(pid)) : nullptr;
    return child != nullptr && child->lifetime == Lifetime::pod;
  };
  // What the preload interpreter runs as it learns is in its group. So are the helpers, whose
  // children belong to the attempt.
  const auto is_learning = [&](pid_t pid) {
    if (!stays(::getpgid(pid))) return false;
    while (pid > 1 && !stays(pid) && !helpers_.contains(pid)) pid = parent_of(pid);
    return stays(pid);
  };
  std::erase_if(processes, [&](pid_t pid) {
    return helpers_.contains(pid) || stays(pid) || is_learning(pid);
  });
  return processes;
}

void Children::give_up_unanswered(const std::set<long>& except) {
  for (const auto& [id, child] : by_id_) {
    if (child->pid == 0 && !child->ended_at && !except.contains(id)) child->count_as_killed();
  }
}

}  // namespace rankwise::agent
