#include "cli/cluster/history.h"

#include <algorithm>
#include <limits>
#include <map>

#include "base/strformat.h"
#include "job/history.h"

namespace rankwise::cli {
namespace {

constexpr std::size_t kShownPods = 4;

/// From that attempt's start until the next one's.
std::pair<double, double> period_of(const protocol::History& history, int attempt) {
  std::pair period(std::numeric_limits<double>::max(), std::numeric_limits<double>::max());
  for (const protocol::Span& span : history.attempts) {
    if (span.number == attempt) period.first = span.from;
    if (span.number > attempt) period.second = std::min(period.second, span.from);
  }
  return period;
}

std::vector<protocol::Stay> gone_pods(const Snapshot& now, const protocol::History& history,
                                      const LogsOptions& options) {
  std::map<std::string, protocol::Stay> gone;
  const auto [from, to] = period_of(history, options.attempt.value_or(0));
  for (protocol::Stay stay : history.stays) {
    if (stay.node_rank < 0 ||
        (options.attempt && (stay.from >= to || stay.to.value_or(from) < from)))
      continue;
    if (options.attempt && stay.to > to) stay.output.clear();  // that is a later attempt's
    gone[stay.pod] = std::move(stay);
  }
  for (const protocol::Fault& fault : history.faults) {
    if (fault.attempt != options.attempt.value_or(fault.attempt) || fault.pod.empty()) continue;
    const auto stay = std::ranges::find(history.stays, fault.pod, &protocol::Stay::pod);
    protocol::Stay& kept =
        gone.try_emplace(fault.pod,
                         protocol::Stay{.pod = fault.pod, .node_rank = -1, .to = fault.time})
            .first->second;
    if (stay != history.stays.end()) kept.node_rank = stay->node_rank;
    if (!fault.output.empty() && (options.attempt || kept.output.empty() || fault.time >= kept.to))
      kept.output = fault.output;
  }
  for (const PodView& pod : now.pods) gone.erase(pod.name);
  std::vector<protocol::Stay> pods;
  for (auto& [name, stay] : gone) {
    const auto holds = [&, node_rank = stay.node_rank](int rank) {
      return rank / now.job.spec.processes_per_node == node_rank;
    };
    if (options.ranks.empty() || std::ranges::any_of(options.ranks, holds))
      pods.push_back(std::move(stay));
  }
  std::ranges::sort(pods, {},
                    [](const protocol::Stay& stay) { return std::tie(stay.to, stay.pod); });
  return pods;
}

}  // namespace

protocol::History read_history(const Connection& connection, const job::Job& job) {
  protocol::History history;
  try {
    const Json stored = connection.client.find(
        {{job::kApiVersion, job::kHistoryPlural}, connection.ns, job::history_name(job)});
    if (!stored.is_null()) history = protocol::history_from_json(member(stored, "record"));
  } catch (const Error& error) {
    print_warning(
        strformat("cannot read the job's history, so only its status is used: {}", error.what()));
  }
  history.merge(job::faults_in(job.status));
  return history;
}

bool print_gone_pods(const Snapshot& now, const protocol::History& history,
                     const LogsOptions& options) {
  std::vector<protocol::Stay> pods = gone_pods(now, history, options);
  if (pods.size() > kShownPods) {
    print_note(strformat(
        "the logs of {} earlier pods are gone; --attempt and --rank show their last lines",
        pods.size() - kShownPods));
    pods.erase(pods.begin(), pods.end() - kShownPods);
  }
  for (const protocol::Stay& pod : pods) {
    print_note(strformat("the log of {} is gone with the pod{}", pod.pod,
                         pod.output.empty() ? "" : "; it ended with these lines"));
    for (const std::string& line : split(harmless(pod.output), '\n'))
      print(strformat("[{}] {}\n", harmless_line(pod.pod), line));
  }
  return !pods.empty();
}

}  // namespace rankwise::cli
