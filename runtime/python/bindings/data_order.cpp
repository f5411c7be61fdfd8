#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "data.h"
#include "data/limits.h"
#include "data/order/cursor.h"
#include "data/order/plan.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using data::Cursor;
using data::Plan;
using Count = std::optional<std::uint64_t>;

struct HeldLoop {
  data::Loop loop;
};

void bind_plan(nb::module_& module) {
  module.attr("MAX_LOADER_BATCH_SIZE") = data::kMaxBatchSize;
  module.def("loader_shard", [] {
    const data::Shard shard = data::Shard::of_this_rank();
    return std::pair(shard.replica, shard.replicas);
  });
  module.def("check_loader_at_other_sizes", &data::check_at_other_sizes);
  const nb::class_<data::Round> round(module, "LoaderRound");
  nb::class_<Plan>(module, "LoaderPlan")
      .def(
          "__init__",
          [](Plan* self, std::uint64_t size, std::int64_t batch_size,
             std::optional<std::int64_t> global_batch_size, bool shuffle, bool drop_last,
             bool fills_batches, int replica, int replicas) {
            new (self) Plan({size,
                             batch_size,
                             global_batch_size,
                             shuffle,
                             drop_last,
                             fills_batches,
                             {replica, replicas}});
          },
          "size"_a, "batch_size"_a, "global_batch_size"_a.none(), "shuffle"_a, "drop_last"_a,
          "fills_batches"_a, "replica"_a, "replicas"_a)
      .def_prop_ro("rounds", &Plan::rounds)
      .def_prop_ro("accumulation", &Plan::accumulation)
      .def("round_at", &Plan::round_at)
      .def("after", &Plan::after)
      .def("indices",
           [](const Plan& self, std::uint64_t seed, std::uint64_t epoch, const data::Round& which) {
             return self.task(seed, epoch, which).indices;
           });
}

void bind_cursor(nb::module_& module) {
  module.def("set_framework_seed", &data::set_framework_seed, "seed"_a, "calls"_a);
  const nb::class_<HeldLoop> loop(module, "LoaderLoop");
  nb::class_<Cursor>(module, "LoaderCursor")
      .def(
          "__init__",
          [](Cursor* self, Count size, bool shuffle, Count seed, std::uint64_t files, bool splits,
             Count suggested_seed) {
            new (self) Cursor({size, shuffle, seed, files, splits}, suggested_seed);
          },
          "size"_a.none(), "shuffle"_a, "seed"_a.none(), "files"_a, "splits"_a,
          "suggested_seed"_a.none())
      .def_prop_ro("epoch", &Cursor::epoch)
      .def_prop_ro("samples", &Cursor::samples)
      .def_prop_ro("seed", &Cursor::seed)
      .def_prop_ro("iterating", &Cursor::iterating)
      .def_prop_ro("batches_delivered", &Cursor::batches_delivered)
      .def_prop_ro("is_upgraded_epoch", &Cursor::is_upgraded_epoch)
      .def_prop_ro("was_just_loaded", &Cursor::was_just_loaded)
      .def_prop_ro("wait_seconds", &Cursor::wait_seconds)
      .def(
          "progress", [](const Cursor& self) { return from_config(self.progress()); },
          nb::sig("def progress(self) -> typing.Any"))
      .def("start_epoch", [](Cursor& self) { return HeldLoop{self.start_epoch()}; })
      .def("cancel_start", &Cursor::cancel_start)
      .def("deliver", &Cursor::deliver, "samples"_a.none())
      .def("end_iteration", &Cursor::end_iteration)
      .def("begin_again", &Cursor::begin_again, "reason"_a)
      .def("announce_epoch", &Cursor::announce_epoch)
      .def("set_epoch", &Cursor::set_epoch)
      .def("set_dataset", &Cursor::set_dataset, "size"_a.none(), "files"_a, "selection"_a)
      .def(
          "state_dict", [](Cursor& self) { return from_config(self.state_dict()); },
          nb::sig("def state_dict(self) -> dict[str, typing.Any]"))
      .def(
          "load_state_dict",
          [](Cursor& self, nb::handle state) { self.load_state_dict(to_config(state)); },
          "state"_a.none())
      .def(
          "describe_progress",
          [](Cursor& self, nb::handle progress) { self.describe_progress(to_config(progress)); },
          "progress"_a.none())
      .def("count_wait", [](Cursor& self, std::int64_t nanoseconds, bool delivered) {
        self.count_wait(std::chrono::nanoseconds(nanoseconds), delivered);
      });
}

}  // namespace

void bind_data_order(nb::module_& module) {
  bind_plan(module);
  bind_cursor(module);
}

}  // namespace rankwise::python
