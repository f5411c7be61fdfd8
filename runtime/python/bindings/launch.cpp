#include "bindings.h"

namespace rankwise::python {

void bind_launch(nb::module_& /*module*/) {}

}  // namespace rankwise::python
