#include "parallel/ranks.h"

#include <cstdio>
#include <cstdlib>

#include "base/log.h"
#include "parallel/options.h"
#include "protocol/variables.h"
#include "rankwise/process_state.h"
#include "state/identity.h"
#include "state/rendezvous.h"

namespace rankwise::parallel {
namespace {

constexpr const char* kAssignmentVariable = "RANKWISE_PARALLEL_ASSIGNMENT";

bool is_spawned_rank = false;

void log_parameters(std::string_view backend, std::string_view how) {
  const ProcessState state;
  state.log(LogLevel::info,
            strformat("Parallel: backend={} world_size={} nnodes={} nproc_per_node={} {}", backend,
                      state.world_size(), state.num_nodes(), state.local_world_size(), how));
}

/// Only the names of `env`, whose values may be secrets.
std::string describe_spawn(const ParallelOptions& options) {
  std::string text = strformat("max_restarts={}", options.max_restarts.value_or(0));
  if (options.init_method) text += " init_method=" + *options.init_method;
  if (options.timeout) text += strformat(" timeout={}", options.timeout->count());
  const char* separator = " env=";
  for (const auto& [name, value] : options.env) text += std::exchange(separator, ",") + name;
  return text;
}

/// A node's ranks are consecutive, so no two share a slot. It is not the local rank, which the
/// caller cannot work out when nodes differ in size.
int slot_of(int rank, int nproc_per_node) { return rank % nproc_per_node; }

std::string describe_failure(const agent::LaunchResult& result, const Plan& plan,
                             const Mailbox& mailbox) {
  const protocol::Report& report = result.report;
  if (report.outcome != protocol::Outcome::failed || report.failures.empty()) return result.message;
  const protocol::Failure& failure = report.failures.back();
  std::string detail = failure.log_tail;
  if (failure.rank && failure.node_rank == plan.launch.node_rank) {
    const int slot = slot_of(*failure.rank, plan.launch.nproc_per_node);
    detail = mailbox.error(slot, failure.attempt).value_or(detail);
  }
  detail.erase(detail.find_last_not_of('\n') + 1);
  return detail.empty() ? result.message : strformat("{}\n{}", result.message, detail);
}

std::string required_variable(const char* name) {
  if (std::optional<std::string> value = get_variable(name)) return *std::move(value);
  throw ConfigError(strformat("this process is to be a rank of Parallel, but {} is not set", name));
}

}  // namespace

void join_ranks(const ParallelOptions& options) {
  const std::string launcher = read_identity(current_environment()).launcher;
  if (!options.backend) return log_parameters("none", "launcher=" + launcher);
  choose_backend(*options.backend);
  const ProcessState state;
  state.device();
  if (launcher == "none") {
    log_warning("no launcher started this process, so it runs alone; nproc_per_node spawns ranks");
  }
  log_parameters(state.backend(), "launcher=" + launcher);
}

void spawn_ranks(const ParallelOptions& options, const Program& program, std::string_view task) {
  if (is_spawned_rank) {
    throw ConfigError("a spawned rank cannot spawn ranks; does a module call Parallel on import?");
  }
  Plan plan = make_plan(options, current_environment());
  if (!plan.meeting_file.empty()) meet_through_file(plan);
  const Mailbox mailbox = Mailbox::create(task);
  plan.launch.environment[kAssignmentVariable] = Config{
      {"mailbox", mailbox.path()},
      {"parameters", describe_spawn(options)},
      {"first_attempt", plan.launch.first_attempt}}.dump();
  std::fflush(nullptr);  // what was printed so far goes before the ranks' output
  const agent::LaunchResult result = LauncherProcess(program, plan.launch).wait();
  if (result.timed_out) throw TimeoutError(result.message);
  if (result.exit_code != 0) throw PeerError(describe_failure(result, plan, mailbox));
}

SpawnedRank::SpawnedRank()
    : assignment_(Config::parse(required_variable(kAssignmentVariable))),
      mailbox_(Mailbox::open(assignment_.get<std::string>("mailbox"))),
      slot_(slot_of(std::stoi(required_variable(protocol::kRank)),
                    std::stoi(required_variable(protocol::kLocalWorldSize)))),
      attempt_(std::stoi(required_variable(protocol::kAttempt))) {
  ::unsetenv(kAssignmentVariable);
  is_spawned_rank = true;
}

std::string SpawnedRank::start() const {
  const ProcessState state;
  state.device();
  if (attempt_ == assignment_.get<int>("first_attempt")) {
    log_parameters(state.backend(), assignment_.get<std::string>("parameters"));
  }
  return mailbox_.task();
}

void SpawnedRank::post_error(std::string_view error) const {
  mailbox_.post_error(slot_, attempt_, error);
}

}  // namespace rankwise::parallel
