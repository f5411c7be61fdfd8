#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/strformat.h"
#include "bindings.h"
#include "checkpoint/run.h"
#include "gil.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using checkpoint::RankState;
using checkpoint::Resumption;
using checkpoint::Run;
using WithoutGil = nb::call_guard<GilReleased>;

void bind_values(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint", "A whole checkpoint.")
      .def_ro("path", &Checkpoint::path, "The folder that the ranks filled.")
      .def_ro("run", &Checkpoint::run)
      .def_ro("step", &Checkpoint::step)
      .def_ro("world_size", &Checkpoint::world_size, "Of the job that saved it.")
      .def("__repr__", [](const Checkpoint& self) {
        return strformat("Checkpoint(path='{}', run={}, step={}, world_size={})",
                         self.path.native(), self.run, self.step, self.world_size);
      });

  nb::class_<RankState>(module, "RankState")
      .def(
          "__init__",
          [](RankState* self, nb::handle generators, nb::handle tracked) {
            new (self) RankState{to_config(generators), to_config(tracked).map()};
          },
          "generators"_a, "tracked"_a)
      .def_prop_ro("generators", [](const RankState& self) { return from_config(self.generators); })
      .def_prop_ro("tracked", [](const RankState& self) { return from_config(self.tracked); });

  nb::class_<Resumption>(module, "Resumption")
      .def_ro("checkpoint", &Resumption::checkpoint, nb::rv_policy::copy)
      .def_ro("state", &Resumption::state)
      .def_ro("resized", &Resumption::resized);
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  bind_values(module);
  nb::class_<Run>(module, "CheckpointRun")
      .def(nb::init<const checkpoint::Path&, std::optional<int>>(), "directory"_a, "keep"_a.none(),
           WithoutGil())
      .def_prop_ro("number", &Run::number)
      .def_prop_ro("latest", &Run::latest)
      .def("add_tracked_name", &Run::add_tracked_name, "name"_a)
      .def("resume", &Run::resume, WithoutGil())
      .def("begin_save", &Run::begin_save, "step"_a, WithoutGil())
      .def("finish_save", &Run::finish_save, "state"_a, WithoutGil())
      .def("fail_save", &Run::fail_save, "error"_a, WithoutGil());
  module.def("find_latest_checkpoint", &Checkpoints::find_latest, "directory"_a, WithoutGil());
}

}  // namespace rankwise::python
