// exec and stacks.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <mutex>
#include <ranges>
#include <set>

#include "base/errors.h"
#include "base/in_parallel.h"
#include "base/strformat.h"
#include "cli/cluster/job_watch.h"
#include "cli/cluster/kubectl.h"
#include "cli/program.h"
#include "protocol/agent_command.h"

namespace rankwise::cli {
namespace {

constexpr int kParallelExecs = 16;
constexpr const char* kNoAnswer =
    "  did not answer: it is stopped, or in a call that no signal interrupts\n";
constexpr const char* kNoOffer =
    "  offers no stack: it is not running, is not Python, or its command hides PYTHONPATH from "
    "it\n";

int world_size_of(const job::Job& job) {
  const std::optional<job::SetRecord>& set = job.status.set;
  return (set && set->is_active() ? set->size() : job.spec.nodes) * job.spec.processes_per_node;
}

/// Null unless it runs. The roster knows before a pod's labels do.
const PodView* pod_of_node(const Snapshot& now, int node_rank) {
  const std::optional<job::SetRecord>& set = now.job.status.set;
  if (!set || !set->is_active()) return nullptr;
  const auto pod = std::ranges::find(
      now.pods, job::pod_name(now.job, *set, set->member_at(node_rank)), &PodView::name);
  return pod != now.pods.end() && pod->has_started && !pod->has_ended ? &*pod : nullptr;
}

void check_rank(const job::Job& job, int rank) {
  if (const int ranks = world_size_of(job); rank < 0 || rank >= ranks)
    throw ConfigError(strformat("{} has ranks 0 to {}, and no rank {}", job.name, ranks - 1, rank));
}

/// Such as "ranks 0-2, 5".
std::string list_ranks(const std::set<int>& ranks) {
  std::vector<std::string> runs;
  for (const int first : ranks) {
    if (ranks.contains(first - 1)) continue;
    int last = first;
    while (ranks.contains(last + 1)) ++last;
    runs.push_back(first == last ? std::to_string(first) : strformat("{}-{}", first, last));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(runs, ", ");
}

/// As in a traceback, with the innermost frame last.
std::string outermost_first(const std::string& frames) {
  const std::vector<std::string> lines = split(harmless(frames), '\n');
  std::string text;
  for (const std::string& line : std::views::reverse(lines)) text += line + '\n';
  return text;
}

/// By rank, as JSON; or as a string, why there are none.
Json stacks_in(const CommonOptions& common, const Connection& connection, const PodView* pod) {
  if (pod == nullptr) return "its pod is not running";
  const ProgramResult result = run_program(kubectl_exec(
      common, connection, *pod, {"--request-timeout=20s"}, {protocol::kAgentInPod, "stacks"}));
  if (result.exit_code == 0 && kube::is_json(result.out)) return Json::parse(result.out);
  return "cannot be asked: " + harmless_line(result.complaint());
}

}  // namespace

int exec(const CommonOptions& common, const InsideOptions& options) {
  if (options.command.empty()) throw ConfigError("exec needs a command after --");
  const Connection connection(common);
  const Snapshot now = snapshot_of(connection, connection.get_job(options.job));
  const int rank = options.ranks.empty() ? 0 : options.ranks.front();
  check_rank(now.job, rank);
  const PodView* pod = pod_of_node(now, rank / now.job.spec.processes_per_node);
  if (pod == nullptr)
    throw Error(strformat("the pod of rank {} is not running: {} is {}", rank, now.job.name,
                          now.summary()));
  std::vector<std::string> flags{"--stdin"};
  if (::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0) flags.emplace_back("--tty");
  std::vector<std::string> words = kubectl_exec(common, connection, *pod, flags, options.command);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::signal(SIGPIPE, SIG_DFL);
  ::execvp(pointers.front(), pointers.data());
  throw_errno("this needs kubectl on PATH");
}

int stacks(const CommonOptions& common, const InsideOptions& options) {
  const Connection connection(common);
  const Snapshot now = snapshot_of(connection, connection.get_job(options.job));
  if (!now.job.spec.has_agent())
    throw Error("stacks needs the agent, which launch Direct leaves out");
  if (!now.job.status.set || !now.job.status.set->is_active())
    throw Error(strformat("no rank is running: {} is {}", now.job.name, now.summary()));
  for (const int rank : options.ranks) check_rank(now.job, rank);
  std::map<int, std::vector<int>> by_node;
  for (int rank = 0; rank < world_size_of(now.job); ++rank) {
    if (options.ranks.empty() || std::ranges::count(options.ranks, rank) > 0)
      by_node[rank / now.job.spec.processes_per_node].push_back(rank);
  }
  const std::vector<std::pair<int, std::vector<int>>> nodes(by_node.begin(), by_node.end());
  std::mutex mutex;
  std::map<std::string, std::set<int>> alike;
  bool has_any = false;
  in_parallel(nodes.size(), kParallelExecs, [&](std::size_t i) {
    const Json answer = stacks_in(common, connection, pod_of_node(now, nodes[i].first));
    const std::lock_guard lock(mutex);
    for (const int rank : nodes[i].second) {
      const Json& frames = member(answer, std::string_view(std::to_string(rank)));
      std::string text =
          answer.is_string() ? strformat("  {}\n", answer.as<std::string>()) : kNoOffer;
      if (frames.is_string())
        text = frames == "" ? kNoAnswer : outermost_first(frames.as<std::string>());
      has_any = has_any || (frames.is_string() && frames != "");
      alike[text].insert(rank);
    }
  });
  // The odd one out is usually the cause, so it comes last, where the eye is.
  std::vector<std::pair<std::string, std::set<int>>> groups(alike.begin(), alike.end());
  std::ranges::sort(groups, {}, [](const auto& group) {
    return std::pair(-std::ssize(group.second), *group.second.begin());
  });
  for (const auto& [text, ranks] : groups) print(strformat("{}:\n{}", list_ranks(ranks), text));
  return has_any ? kExitSuccess : kExitError;
}

}  // namespace rankwise::cli
