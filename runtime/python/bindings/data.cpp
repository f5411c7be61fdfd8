#include "bindings.h"

namespace rankwise::python {

void bind_data(nb::module_& /*module*/) {}

}  // namespace rankwise::python
