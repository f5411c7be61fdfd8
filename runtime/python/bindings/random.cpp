#include "bindings.h"

namespace rankwise::python {

void bind_random(nb::module_& /*module*/) {}

}  // namespace rankwise::python
