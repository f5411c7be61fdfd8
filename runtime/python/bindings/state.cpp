#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <cmath>

#include "bindings.h"
#include "gil.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"
#include "state/core.h"
#include "state/going_first.h"
#include "state/heartbeat.h"
#include "state/rendezvous.h"
#include "state/stop.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using StateClass = nb::class_<ProcessState>;
using WithoutGil = nb::call_guard<GilReleased>;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes broadcast_bytes(const ProcessState& state, const nb::bytes& bytes, int root) {
  std::string result;
  {
    const std::string_view view = view_of(bytes);
    const GilReleased released;
    result = state.broadcast_bytes(view, root);
  }
  return nb::bytes(result.data(), result.size());
}

nb::typed<nb::list, nb::bytes> all_gather_bytes(const ProcessState& state, const nb::bytes& bytes) {
  std::vector<std::string> values;
  {
    const std::string_view view = view_of(bytes);
    const GilReleased released;
    values = state.all_gather_bytes(view);
  }
  nb::list result;
  for (const std::string& value : values) result.append(nb::bytes(value.data(), value.size()));
  return nb::borrow<nb::typed<nb::list, nb::bytes>>(result);
}

void bind_identity(StateClass& type) {
  type.def_prop_ro("rank", &ProcessState::rank)
      .def_prop_ro("world_size", &ProcessState::world_size)
      .def_prop_ro("local_rank", &ProcessState::local_rank)
      .def_prop_ro("local_world_size", &ProcessState::local_world_size)
      .def_prop_ro("node_rank", &ProcessState::node_rank)
      .def_prop_ro("num_nodes", &ProcessState::num_nodes)
      .def_prop_ro("attempt", &ProcessState::attempt, "Counts restarts of the job, from 0.")
      .def_prop_ro("topology", &ProcessState::topology, nb::rv_policy::copy)
      .def_prop_ro("is_main_process", &ProcessState::is_main_process)
      .def_prop_ro("is_local_main_process", &ProcessState::is_local_main_process)
      .def_prop_ro("is_last_process", &ProcessState::is_last_process)
      .def("is_process", &ProcessState::is_process, "process_index"_a)
      .def("is_local_process", &ProcessState::is_local_process, "local_process_index"_a)
      .def_prop_ro("backend", &ProcessState::backend, WithoutGil(),
                   R"("nccl" or "gloo". Unless the job names one, this starts CUDA to look.)")
      .def(
          "_device", [](const ProcessState& state) { return state.device().name(); }, WithoutGil())
      .def("_share_of", [](const ProcessState& state, std::size_t count, bool apply_padding) {
        const Share share = state.share_of(count, apply_padding);
        return std::tuple(share.begin, share.size, share.padding);
      });
}

void bind_collectives(StateClass& type) {
  type.def_prop_ro(
          "timeout", [](const ProcessState& state) { return state.timeout().count(); },
          "How many seconds collectives wait for a rank.")
      .def(
          "set_timeout",
          [](const ProcessState& state, double seconds) { state.set_timeout(Seconds(seconds)); },
          "seconds"_a)
      .def(
          "wait_for_everyone",
          [](const ProcessState& state, std::optional<double> timeout) {
            state.wait_for_everyone(std::optional<Seconds>(timeout));
          },
          "timeout"_a = nb::none(), WithoutGil(),
          "A barrier. After `timeout` seconds it raises a TimeoutError that names the missing "
          "ranks.")
      .def("broadcast_bytes", broadcast_bytes, "data"_a, "root"_a = 0)
      .def("all_gather_bytes", all_gather_bytes, "data"_a)
      .def("should_stop", &ProcessState::should_stop, WithoutGil(),
           "Collective: true on all ranks once any has received SIGTERM. The first call takes over "
           "that signal.")
      .def("_report", &ProcessState::report, "step"_a, "total_steps"_a.none(), "metrics"_a);
}

void bind_going_first(nb::module_& module) {
  nb::class_<GoingFirst>(module, "GoingFirst")
      .def(
          "__init__",
          [](GoingFirst* self, bool local) {
            new (self)
                GoingFirst(local ? GoingFirst::Leader::local_main : GoingFirst::Leader::main);
          },
          "local"_a, WithoutGil())
      .def("finish", &GoingFirst::finish, WithoutGil())
      .def("fail", &GoingFirst::fail, "error"_a, WithoutGil());
}

}  // namespace

void bind_state(nb::module_& module) {
  module.def(
      "on_any_rank",
      [](const std::string& call, bool holds) {
        Core& core = Core::get();
        return !core.link.pick(core.call(call, holds ? "yes" : "")).empty();
      },
      WithoutGil());
  module.def("note_peer_wait", [](double seconds) {
    heartbeat::send_waited_for_peers(std::chrono::nanoseconds(std::llround(seconds * 1e9)));
  });
  nb::enum_<LogLevel>(module, "LogLevel")
      .value("debug", LogLevel::debug)
      .value("info", LogLevel::info)
      .value("warning", LogLevel::warning)
      .value("error", LogLevel::error);

  StateClass type(module, "ProcessState");
  type.def(nb::init<>()).def("_log", &ProcessState::log);
  bind_identity(type);
  bind_collectives(type);
  bind_going_first(module);

  module.def("choose_backend", &choose_backend, "backend"_a);
  module.def("stop_is_requested", &stop_is_requested);
  module.def("release_sigterm", &release_sigterm);
  module.def("note_joining", &heartbeat::send_joining);
  module.def("note_joined", &heartbeat::send_joined);
  module.def("note_alive", &heartbeat::send_heartbeat);
  module.def("master_endpoint", [] {
    const Identity& identity = Core::get().settings.identity;
    return std::tuple(identity.master_addr, identity.master_port);
  });
}

}  // namespace rankwise::python
