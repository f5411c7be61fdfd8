#include "base/wait.h"
#include "bindings.h"
#include "gil.h"
#include "rankwise/error.h"

namespace rankwise::python {
namespace {

unsigned long main_thread = 0;

// Only Python's main thread runs signal handlers, and others must not wait for the GIL.
void raise_pending_signal() {
  if (PyThread_get_thread_ident() != main_thread || !nb::is_alive()) return;
  const GilHeld gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <class E>
nb::object bind_error(nb::module_& module, const char* name, nb::handle bases) {
  nb::object type = nb::exception<E>(module, name, bases);
  type.attr("__module__") = "rankwise";
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::object error = bind_error<Error>(module, "Error", PyExc_RuntimeError);
  bind_error<ConfigError>(module, "ConfigError",
                          nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  bind_error<TimeoutError>(module, "TimeoutError",
                           nb::make_tuple(error, nb::handle(PyExc_TimeoutError)));
  bind_error<PeerError>(module, "PeerError", error);
  bind_error<DataError>(module, "DataError", error);

  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  set_interrupt_check(raise_pending_signal);
}

}  // namespace rankwise::python
