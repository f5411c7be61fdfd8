#include "agent/process/hang_inquiry.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "agent/process/process_tree.h"
#include "base/strformat.h"
#include "base/text.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kDumpPatience{3};
constexpr Seconds kPollInterval{0.01};

/// A launcher's processes, by the rank that they belong to.
std::map<std::optional<int>, std::vector<pid_t>> group_by_rank(
    const std::vector<pid_t>& processes) {
  std::map<std::optional<int>, std::vector<pid_t>> groups;
  for (const pid_t pid : processes) {
    // Only a launcher's workers have this one: RANK may be set for a whole pod.
    if (!variable_of(pid, protocol::kLocalWorldSize)) continue;
    const int rank = std::atoi(variable_of(pid, protocol::kRank).value_or("-1").c_str());
    if (rank >= 0 && rank < kMaxRanks) groups[rank].push_back(pid);
  }
  if (groups.empty()) groups[std::nullopt] = processes;
  return groups;
}

}  // namespace

HangInquiry::HangInquiry(Console& console, std::list<Rank>& ranks, Vaults& vaults)
    : console_(console) {
  for (Rank& command : ranks) {
    if (command.has_exited() || command.pid() == 0) continue;
    std::vector<pid_t> processes = descendants_of(command.pid());
    // A rank may have started one, which must go on running for the next attempt.
    std::erase_if(processes, [&](pid_t pid) { return vaults.includes(pid); });
    processes.insert(processes.begin(), command.pid());
    add_subjects(command, processes);
    for (const pid_t pid : processes) ::kill(pid, SIGSTOP);
  }
}

void HangInquiry::add_subjects(Rank& command, const std::vector<pid_t>& processes) {
  auto groups = command.number() ? std::map{std::pair(command.number(), processes)}
                                 : group_by_rank(processes);
  for (const auto& [rank, members] : groups) {
    const auto python =
        std::ranges::find_if(members, [](pid_t pid) { return catches_signal(pid, SIGABRT); });
    subjects_.push_back({.command = &command,
                         .rank = rank,
                         .was_frozen = std::ranges::any_of(members, is_stopped),
                         .python = python == members.end() ? 0 : *python,
                         .last_output = command.output().transcript().last_output()});
  }
}

std::optional<Deadline> HangInquiry::advance(Time now) {
  const Rank* busy = nullptr;
  for (Subject& subject : subjects_) {
    // Ranks under one launcher share its output, and take turns.
    if (subject.python == 0 || subject.command == busy) continue;
    if (!subject.deadline) abort(subject, now);
    if (now >= *subject.deadline || !is_running(subject.python)) {
      collect(subject);
    } else {
      busy = subject.command;
    }
  }
  if (busy == nullptr && !await_relay(now)) return std::nullopt;
  return after(now, kPollInterval);
}

// A launcher that reads its ranks' output through pipes has to run again to pass the stacks on.
bool HangInquiry::await_relay(Time now) {
  const auto unheard = std::ranges::find_if(subjects_, [](const Subject& subject) {
    return !subject.command->number() && subject.deadline && !subject.stack;
  });
  if (unheard == subjects_.end()) return false;
  if (!relay_deadline_) {
    relay_deadline_ = after(now, kDumpPatience);
    unheard->command->signal(SIGCONT);
    for (const pid_t pid : descendants_of(unheard->command->pid())) ::kill(pid, SIGCONT);
  }
  return now < *relay_deadline_ && !unheard->command->has_exited();
}

void HangInquiry::abort(Subject& subject, Time now) {
  subject.command->output().drain();
  subject.output_before = subject.command->output().transcript().size();
  subject.deadline = after(now, kDumpPatience);
  if (subject.rank && !subject.command->number()) {
    console_.say(LogLevel::info, strformat("asking rank {} for its stacks", *subject.rank));
  }
  const rlimit no_core{0, 0};
  ::prlimit(subject.python, RLIMIT_CORE, &no_core, nullptr);
  ::kill(subject.python, SIGABRT);
  ::kill(subject.python, SIGCONT);
}

void HangInquiry::collect(Subject& subject) {
  subject.python = 0;
  subject.command->output().drain();
  const Transcript& transcript = subject.command->output().transcript();
  subject.stack = python_stack(transcript.since(subject.output_before));
  subject.log_tail = subject.command->log_tail();
  // Status quotes the last line, and faulthandler ends with the outermost frame.
  if (subject.stack && !subject.stack->frames.empty()) {
    subject.log_tail =
        harmless_tail(subject.log_tail + "\nit stood at " + subject.stack->frames.front().substr(2),
                      protocol::kMaxLogTailBytes);
  }
}

std::vector<RankEnd> HangInquiry::findings(const std::map<int, Heartbeat>& heartbeats) const {
  const bool any_beats = std::ranges::any_of(
      heartbeats, [](const auto& entry) { return entry.second.first_beat.has_value(); });
  std::vector<RankEnd> ends;
  for (const Subject& subject : subjects_) {
    RankEnd& end = ends.emplace_back();
    end.failure = {.rank = subject.rank,
                   .exit_code = 128 + SIGKILL,
                   .log_tail = subject.deadline ? subject.log_tail : subject.command->log_tail(),
                   .time = std::time(nullptr)};
    end.was_frozen = subject.was_frozen;
    end.was_in_collective = subject.stack && subject.stack->is_in_collective;
    if (subject.stack) end.stack = subject.stack->hash;
    if (!any_beats) end.last_progress = subject.last_output;
    const auto found = heartbeats.find(subject.rank.value_or(-1));
    if (found == heartbeats.end()) continue;
    keep_latest(end.last_progress, found->second.last_beat);
    if (found->second.progress) end.step = found->second.progress->step;
  }
  return ends;
}

bool HangInquiry::covers(const Rank& rank) const {
  return std::ranges::count(subjects_, &rank, &Subject::command) > 0;
}

}  // namespace rankwise::agent
