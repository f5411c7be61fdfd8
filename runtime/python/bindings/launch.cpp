#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "gil.h"
#include "parallel/options.h"
#include "parallel/ranks.h"
#include "state/child_role.h"

namespace rankwise::python {
namespace {

template <class T>
std::optional<T> option(const Config& config, std::string_view name) {
  if (config.at(name).is_null()) return std::nullopt;
  return config.get<T>(name);
}

ParallelOptions checked_options(nb::handle given) {
  const Config config = to_config(given);
  ParallelOptions options{.backend = option<std::string>(config, "backend"),
                          .nproc_per_node = option<int>(config, "nproc_per_node"),
                          .nnodes = option<int>(config, "nnodes"),
                          .node_rank = option<int>(config, "node_rank"),
                          .master_addr = option<std::string>(config, "master_addr"),
                          .master_port = option<int>(config, "master_port"),
                          .init_method = option<std::string>(config, "init_method"),
                          .max_restarts = option<int>(config, "max_restarts")};
  if (const auto seconds = option<double>(config, "timeout")) options.timeout.emplace(*seconds);
  for (const auto& [name, value] : config.at("env").map()) {
    options.env[name] = config.at("env").get<std::string>(name);
  }
  parallel::check_options(options, current_environment());
  return options;
}

parallel::Program program_of(const std::vector<nb::bytes>& command) {
  parallel::Program program;
  for (const nb::bytes& word : command) program.arguments.emplace_back(word.c_str(), word.size());
  program.file = program.arguments.at(0);
  return program;
}

void spawn_ranks(const ParallelOptions& options, const std::vector<nb::bytes>& command,
                 const nb::bytes& task) {
  const parallel::Program program = program_of(command);
  const std::string_view bytes(task.c_str(), task.size());
  const GilReleased release;
  parallel::spawn_ranks(options, program, bytes);
}

int serve_as_launcher(const std::vector<nb::bytes>& command) {
  return parallel::serve_as_launcher(program_of(command));
}

nb::bytes start_rank(const parallel::SpawnedRank& rank) {
  const std::string task = rank.start();
  return nb::bytes(task.data(), task.size());
}

}  // namespace

void bind_launch(nb::module_& module) {
  using namespace nb::literals;
  module.def("available_backends", available_backends,
             "\"gloo\", and \"nccl\" if an NVIDIA GPU is visible. Does not start CUDA.");
  module.def("serve_as_launcher", serve_as_launcher, "command"_a);
  module.attr("PARALLEL_ROLE_VARIABLE") = kChildRoleVariable;
  module.attr("PARALLEL_LAUNCHER_ROLE") = parallel::kLauncherRole;

  nb::class_<ParallelOptions>(module, "ParallelOptions")
      .def_static("checked", checked_options, "options"_a)
      .def("join_ranks", parallel::join_ranks, nb::call_guard<GilReleased>())
      .def("spawn_ranks", spawn_ranks, "command"_a, "task"_a);

  nb::class_<parallel::SpawnedRank>(module, "SpawnedRank")
      .def(nb::init<>())
      .def("start", start_rank)
      .def("post_error", &parallel::SpawnedRank::post_error, "error"_a);
}

}  // namespace rankwise::python
