#include "rankwise/sources.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "data/sources/blend_plan.h"
#include "data/sources/paths.h"
#include "gil.h"

namespace rankwise::python {
namespace {

using sources::BlendPlan;
using Counts = std::vector<std::uint64_t>;

template <class T>
Dataset describe(nb::handle config) {
  return dataset<T>(to_config(config));
}

std::vector<std::string> expand_paths(const std::vector<std::string>& paths) {
  const GilReleased release;
  return sources::expand_paths(paths);
}

std::pair<std::size_t, std::uint64_t> locate(const BlendPlan& plan, std::uint64_t index) {
  const sources::Place place = plan.locate(index);
  return {place.part, place.index};
}

}  // namespace

void bind_sources(nb::module_& module) {
  using namespace nb::literals;
  module.def("expand_paths", expand_paths, "paths"_a);
  module.def("token_dataset", describe<TokenDataset>, "config"_a);
  module.def("array_dataset", describe<ArrayDataset>, "config"_a);
  module.def("tar_dataset", describe<TarDataset>, "config"_a);
  module.def("blended_dataset", BlendedDataset::of, "sources"_a, "weights"_a, "size"_a.none());

  nb::class_<BlendPlan>(module, "BlendPlan")
      .def(nb::init<Counts, std::vector<double>, std::optional<std::int64_t>>(), "sizes"_a,
           "weights"_a, "size"_a.none())
      .def("size", &BlendPlan::size)
      .def("counts", &BlendPlan::counts)
      .def("locate", locate, "index"_a)
      .def("__getstate__",
           [](const BlendPlan& plan) { return std::pair(plan.source_sizes(), plan.counts()); })
      .def("__setstate__", [](BlendPlan* plan, const std::pair<Counts, Counts>& state) {
        new (plan) BlendPlan(state.first, state.second);
      });
}

}  // namespace rankwise::python
