#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/strformat.h"
#include "bindings.h"
#include "random/tracker.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using Names = std::vector<std::string>;

std::vector<Axis> parse_axes(const Names& names) {
  std::vector<Axis> axes;
  for (const std::string& name : names) axes.push_back(parse_axis(name));
  return axes;
}

std::uint32_t checked_seed(const nb::int_& value) {
  if (std::uint32_t seed = 0; nb::try_cast(value, seed)) return seed;
  throw ConfigError(
      strformat("a seed must be from 0 to 4294967295, got {:.40}", nb::repr(value).c_str()));
}

std::map<std::string_view, int> coordinates_of(const Topology& topology, int rank) {
  const Coordinates place = topology.coordinates(rank);
  std::map<std::string_view, int> named;
  for (const Axis axis : topology.order()) named[name_of(axis)] = place[axis];
  return named;
}

void bind_topology_queries(nb::class_<Topology>& type) {
  for (const Axis axis : TopologyOptions{}.order) {
    type.def_prop_ro(std::string(name_of(axis)).c_str(),
                     [axis](const Topology& self) { return self.size(axis); });
  }
  type.def_prop_ro("world_size", &Topology::world_size)
      .def_prop_ro("order",
                   [](const Topology& self) {
                     Names names;
                     for (const Axis axis : self.order()) names.emplace_back(name_of(axis));
                     return names;
                   })
      .def_prop_ro("replicas", &Topology::replicas, "Data times sharding.")
      .def("replica", &Topology::replica, "rank"_a, "Which slice of a batch `rank` works on.")
      .def(
          "size", [](const Topology& self, std::string_view a) { return self.size(parse_axis(a)); },
          "axis"_a)
      .def("coordinates", coordinates_of, "rank"_a, "The rank's place along each axis.")
      .def(
          "rank_at",
          [](const Topology& self, int pipeline, int data, int sharding, int context, int tensor) {
            return self.rank_at({pipeline, data, sharding, context, tensor});
          },
          nb::kw_only(), "pipeline"_a = 0, "data"_a = 0, "sharding"_a = 0, "context"_a = 0,
          "tensor"_a = 0)
      .def(
          "group",
          [](const Topology& self, int rank, const nb::args& axes) {
            return self.group(rank, parse_axes(nb::cast<Names>(axes)));
          },
          "rank"_a, "axes"_a, "The ranks that differ from `rank` only along the named axes.")
      .def(
          "groups",
          [](const Topology& self, const nb::args& axes) {
            return self.groups(parse_axes(nb::cast<Names>(axes)));
          },
          "axes"_a, "Every group along the named axes, ordered by first rank.");
}

void bind_topology(nb::module_& module) {
  nb::class_<Topology> type(module, "Topology", "How ranks are laid out over the five axes.");
  type.def(
          "__init__",
          [](Topology* self, int world_size, int tensor, int pipeline, int context, int sharding,
             const std::optional<Names>& order) {
            TopologyOptions options{world_size, tensor, pipeline, context, sharding};
            if (order) options.order = parse_axes(*order);
            new (self) Topology(options);
          },
          "world_size"_a = 1, nb::kw_only(), "tensor"_a = 1, "pipeline"_a = 1, "context"_a = 1,
          "sharding"_a = 1, "order"_a = nb::none())
      .def_static("parse", &Topology::parse, "text"_a, "world_size"_a)
      .def("__str__", &Topology::to_string)
      .def("__repr__", [](const Topology& self) { return "Topology(" + self.to_string() + ")"; })
      .def("__eq__", &Topology::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__",
           [](const Topology& self) { return std::hash<std::string>()(self.to_string()); })
      .def("__getstate__",
           [](const Topology& self) { return std::pair(self.to_string(), self.world_size()); })
      .def("__setstate__", [](Topology* self, const std::pair<std::string, int>& state) {
        new (self) Topology(Topology::parse(state.first, state.second));
      });
  bind_topology_queries(type);
}

std::vector<std::uint32_t> listed(const Seeds& s) {
  return {s.init_seed, s.shard_seed, s.global_seed, s.random_seed, s.local_seed};
}

void bind_tracker(nb::module_& module) {
  nb::class_<Tracker>(module, "Tracker")
      .def_static("of_process", &Tracker::of_process, nb::rv_policy::reference)
      .def(
          "set_seed",
          [](Tracker& self, const nb::int_& seed, const std::string& scheme,
             std::optional<Topology> topology, std::optional<int> rank) {
            return listed(self.set_seed(checked_seed(seed), {scheme, topology, rank}));
          },
          "seed"_a, "scheme"_a, "topology"_a.none(), "rank"_a.none())
      .def("seed_by_default", &Tracker::seed_by_default)
      .def("seed_per_rank", [](Tracker& self) { return listed(self.seed_per_rank()); })
      .def("add", [](Tracker& self, std::string_view name,
                     const nb::int_& seed) { self.add(name, checked_seed(seed)); })
      .def("enter", &Tracker::enter)
      .def("leave", &Tracker::leave)
      .def("save", [](const Tracker& self) { return nb::cast<nb::dict>(from_config(self.save())); })
      .def("load", [](Tracker& self, nb::handle state) { self.load(to_config(state)); })
      .def("reseed", [](Tracker& self, nb::handle state,
                        std::uint64_t step) { return self.reseed(to_config(state), step); })
      .def_prop_ro("is_seeded", &Tracker::is_seeded)
      .def_prop_ro("framework_seed", &Tracker::framework_seed)
      .def_prop_ro("host_seed", &Tracker::host_seed)
      .def_prop_ro("stream_seeds", [](const Tracker& self) {
        std::map<std::string, std::uint64_t> seeds;
        for (const auto& [name, generator] : self.streams()) seeds[name] = generator.seed();
        return seeds;
      });
}

}  // namespace

void bind_random(nb::module_& module) {
  bind_topology(module);
  bind_tracker(module);
  module.def("job_seed", &job_seed);
  module.def("derive_seeds",
             [](const nb::int_& seed, const Topology& topology, int rank, std::string_view scheme) {
               return listed(derive_seeds(checked_seed(seed), topology, rank, scheme));
             });
}

}  // namespace rankwise::python
