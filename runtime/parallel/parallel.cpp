#include "rankwise/parallel.h"

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "base/config_formats.h"
#include "base/log.h"
#include "parallel/options.h"
#include "parallel/ranks.h"
#include "rankwise/process_state.h"
#include "state/child_role.h"

namespace rankwise {
namespace {

auto& rank_functions() {
  static std::map<std::string, detail::RankFunction> instance;
  return instance;
}

void call(const std::string& function, const Config& config) {
  const auto found = rank_functions().find(function);
  if (found == rank_functions().end()) {
    throw ConfigError(
        "Parallel::run cannot be called from a static initialiser, or with a function "
        "from a library that is loaded after rankwise::init");
  }
  found->second(ProcessState().local_rank(), config);
}

parallel::Program this_program() {
  return {"/proc/self/exe", program_arguments("Parallel with nproc_per_node")};
}

int run_launcher() { return parallel::serve_as_launcher(this_program()); }

int run_rank() {
  const parallel::SpawnedRank rank;
  try {
    const Config task = config_from_bytes(rank.start());
    call(task.get<std::string>("function"), task.at("config"));
    return 0;
  } catch (const std::exception& error) {
    rank.post_error(error.what());
    log_error("{}", error.what());
  }
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(1);
}

const bool kRolesRegistered = register_child_role(parallel::kLauncherRole, run_launcher) &&
                              register_child_role(parallel::kRankRole, run_rank);

}  // namespace

std::string detail::register_rank_function(const char* name, RankFunction function) {
  // Functions that are local to different files can share a name. Every process of one program
  // registers them in the same order.
  std::string unique = name;
  while (!rank_functions().emplace(unique, function).second) unique += '+';
  return unique;
}

Parallel::Parallel(ParallelOptions options) : options_(std::move(options)) {
  parallel::check_options(options_, current_environment());
}

void Parallel::run(const std::string& function, const Config& config) {
  if (options_.nproc_per_node) {
    const Config task{{"function", function}, {"config", config}};
    return parallel::spawn_ranks(options_, this_program(), to_bytes(task));
  }
  if (!joined_) parallel::join_ranks(options_);
  joined_ = true;
  call(function, config);
}

}  // namespace rankwise
