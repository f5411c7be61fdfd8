#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "rankwise/version.h"

NB_MODULE(_core, module) {
  using namespace rankwise::python;
  // A daemon thread may hold a loader when Python exits, which is no leak.
  nb::set_leak_warnings(false);
  module.def("version", &rankwise::version);
  bind_errors(module);
  bind_random(module);
  bind_state(module);
  bind_launch(module);
  bind_data(module);
  bind_sources(module);
  bind_checkpoint(module);
}
