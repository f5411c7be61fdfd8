#pragma once

#include <nanobind/nanobind.h>

#include "rankwise/config.h"

namespace rankwise::python {

namespace nb = nanobind;

/// Between Config and None, bool, int, float, str, list and dict.
Config to_config(nb::handle value);
nb::object from_config(const Config& config);

void bind_errors(nb::module_& module);
void bind_random(nb::module_& module);
void bind_state(nb::module_& module);
void bind_launch(nb::module_& module);
void bind_data(nb::module_& module);
void bind_sources(nb::module_& module);
void bind_checkpoint(nb::module_& module);

void connect_s3_through_boto();

}  // namespace rankwise::python
