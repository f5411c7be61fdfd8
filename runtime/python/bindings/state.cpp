#include "bindings.h"

namespace rankwise::python {

void bind_state(nb::module_& /*module*/) {}

}  // namespace rankwise::python
