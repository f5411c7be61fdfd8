#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

/// Releasing and taking the GIL in a way that is safe in daemon threads.
namespace rankwise::python {

/// Before 3.14, an exiting Python ends any other thread that wants the GIL by unwinding its stack,
/// which aborts the process at the first noexcept frame or Python object. This parks the thread
/// instead. `call` must be a bare call of Python's C API.
template <class Call>
auto parked_at_exit(Call call) {
  try {
    return call();
  } catch (abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

/// Use this for every call of Python code, which may give up the GIL at any point.
nanobind::object call_python(nanobind::handle function, const auto&... arguments) {
  const nanobind::tuple packed = nanobind::make_tuple(arguments...);
  PyObject* const result =
      parked_at_exit([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    parked_at_exit([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = parked_at_exit([] { return PyGILState_Ensure(); });
};

}  // namespace rankwise::python
