#include "bindings.h"

namespace rankwise::python {

void bind_checkpoint(nb::module_& /*module*/) {}

}  // namespace rankwise::python
