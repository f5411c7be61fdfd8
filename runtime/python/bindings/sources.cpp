#include "bindings.h"

namespace rankwise::python {

void bind_sources(nb::module_& /*module*/) {}

}  // namespace rankwise::python
