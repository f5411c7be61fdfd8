#include "state/slurm.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise {
namespace {

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
// Step numbers from here up stand for the batch script, the interactive shell and the like.
constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;

// Removes and returns what comes before the first `separator`, which is removed too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::size_t end = std::min(text.find(separator), text.size());
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return taken;
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// The first number of "08-10,15", with its zeros; empty if the ranges are malformed.
std::string_view first_of_ranges(std::string_view ranges) {
  for (std::string_view rest = ranges; !rest.empty();) {
    std::string_view range = take_until(rest, ',');
    const bool has_end = range.find('-') != std::string_view::npos;
    if (!is_digits(take_until(range, '-')) || (has_end && !is_digits(range))) return {};
  }
  return ranges.substr(0, ranges.find_first_of(",-"));
}

std::int64_t number_of(const Variables& variables, Variables::Names names) {
  const std::string text = variables.peek(names);
  return text.empty() ? 0 : parse_integer(*names.begin(), text, 0, 2 * kMaxInt + 1);
}

// Jobs and their steps can share nodes, so each takes its own three ports below the ephemeral
// range. The factor keeps a job's steps apart from one another, and from the jobs just after it.
int port_of_step(const Variables& variables) {
  const std::int64_t id = number_of(variables, {"SLURM_JOB_ID", "SLURM_JOBID"}) +
                          1549 * number_of(variables, {"SLURM_STEP_ID", "SLURM_STEPID"});
  return 15001 + (3 * static_cast<int>(id % 4000));
}

// `srun --pty bash` gives task 0 the terminal, and the other shells end at once. What is typed
// there has a task's variables, and so has a step that is started from there.
bool was_typed_into_a_task(const Variables& variables) {
  const std::string task = variables.peek({"SLURM_TASK_PID"});
  if (!variables.has({"SLURM_PTY_PORT"}) || variables.peek({"SLURM_PROCID"}) != "0" ||
      task == std::to_string(::getpid())) {
    return false;
  }
  constexpr std::array kShells{"bash", "sh", "zsh", "fish", "csh", "tcsh", "ksh"};
  const bool is_first_shell = std::ranges::count(kShells, variables.peek({"SLURM_JOB_NAME"})) > 0 &&
                              number_of(variables, {"SLURM_STEP_ID", "SLURM_STEPID"}) == 0;
  std::error_code unreadable;
  const std::string input = std::filesystem::read_symlink("/proc/" + task + "/fd/0", unreadable);
  return is_first_shell || input.starts_with("/dev/pts/");
}

int local_task_count(Variables& variables, const Identity& identity) {
  if (const auto list = variables.text({"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"})) {
    return slurm_tasks_on_node(*list, identity.node_rank);
  }
  if (identity.num_nodes == 1) return identity.world_size;
  variables.require({{"SLURM_STEP_TASKS_PER_NODE", "SLURM_NTASKS_PER_NODE"}});
  return variables.count({"SLURM_NTASKS_PER_NODE"}).value_or(1);
}

}  // namespace

bool is_slurm_task(const Variables& variables) {
  if (!variables.has({"SLURM_PROCID"})) return false;
  const std::string step = variables.peek({"SLURM_STEP_ID", "SLURM_STEPID"});
  if (step.empty()) {
    return variables.peek({"ENVIRONMENT"}) != "BATCH" || variables.peek({"SLURM_PROCID"}) != "0";
  }
  const std::int64_t number = parse_integer("SLURM_STEP_ID", step, -kMaxInt, 2 * kMaxInt + 1);
  return number >= 0 && number < kFirstSpecialStep;
}

Identity read_slurm(Variables& variables) {
  const Variables::Names tasks = {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"};
  const Variables::Names nodes = {"SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"};
  Identity identity{.launcher = "slurm",
                    .rank = variables.index({"SLURM_PROCID"}).value_or(0),
                    .world_size = variables.count(tasks).value_or(1),
                    .local_rank = variables.index({"SLURM_LOCALID"}).value_or(0),
                    .node_rank = variables.index({"SLURM_NODEID"}).value_or(0),
                    .num_nodes = variables.count(nodes).value_or(1)};
  variables.require({tasks, {"SLURM_LOCALID"}, {"SLURM_NODEID"}, nodes});
  if (identity.world_size > 1 && was_typed_into_a_task(variables)) {
    variables.reject(
        "it was started from the shell of srun --pty, whose other tasks do not run it; start it "
        "with srun --overlap, or set RANK=0 and WORLD_SIZE=1 to run it alone");
  }
  identity.local_world_size = local_task_count(variables, identity);
  const auto hosts =
      variables.text({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  if (hosts) identity.master_addr = first_slurm_host(*hosts);
  if (identity.num_nodes > 1) identity.master_port = port_of_step(variables);
  identity.launch_id = variables.peek({"SLURM_JOB_ID", "SLURM_JOBID"}) + "." +
                       variables.peek({"SLURM_STEP_ID", "SLURM_STEPID"});
  return identity;
}

std::string first_slurm_host(std::string_view node_list) {
  const auto malformed = [&] {
    return ConfigError(strformat("cannot read the Slurm node list \"{:.200}\"", node_list));
  };
  std::string host;
  for (std::string_view rest = node_list; !rest.empty() && rest[0] != ',' && rest[0] != ' ';) {
    const char next = rest[0];
    rest.remove_prefix(1);
    if (next == ']' || (next == '[' && rest.find(']') == std::string_view::npos)) throw malformed();
    if (next != '[') {
      host += next;
      continue;
    }
    const std::string_view number = first_of_ranges(take_until(rest, ']'));
    if (number.empty()) throw malformed();
    host += number;
  }
  if (host.empty()) throw malformed();
  return host;
}

int slurm_tasks_on_node(std::string_view tasks_per_node, int node) {
  constexpr std::string_view kWhat = "each number in Slurm's tasks per node";
  std::int64_t nodes_seen = 0;
  for (std::string_view rest = tasks_per_node; !rest.empty();) {
    std::string_view entry = take_until(rest, ',');
    const std::int64_t tasks = parse_integer(kWhat, take_until(entry, '('), 0, kMaxInt);
    if (!entry.empty() && (!entry.starts_with('x') || !entry.ends_with(')'))) break;
    nodes_seen +=
        entry.empty() ? 1 : parse_integer(kWhat, entry.substr(1, entry.size() - 2), 1, kMaxInt);
    if (node < nodes_seen) return static_cast<int>(tasks);
  }
  throw ConfigError(strformat("Slurm's tasks per node, \"{:.200}\", have no entry for node {}",
                              tasks_per_node, node));
}

}  // namespace rankwise
