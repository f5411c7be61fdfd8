#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <unordered_map>

#include "data.h"
#include "data/describe.h"
#include "data/sample_seeds.h"
#include "data/worker.h"
#include "gil.h"

namespace rankwise::python {
namespace {

/// A task as Python's producer sees it, with the arrays of its batch. Valid during that call only.
class Job {
 public:
  Job(const data::Task& task, std::atomic<std::uint64_t>& current_sample, ArrayWriter& batch)
      : task_(task), current_sample_(current_sample), batch_(batch) {}

  const data::Task& task() const { return task_; }

  data::SampleSeeds begin_sample(std::uint64_t index) {
    current_sample_.store(index, std::memory_order_relaxed);
    return data::sample_seeds(task_.seed, task_.epoch, index);
  }
  void end_samples() { current_sample_.store(data::kNoSample, std::memory_order_relaxed); }

  /// Adds an array for Python to fill.
  nb::object allocate(std::size_t size) {
    char* bytes = reinterpret_cast<char*>(batch_.add("", DType::uint8, {size}).data());
    if (size > 0) allocated_[bytes] = batch_.arrays().size() - 1;
    return nb::steal(PyMemoryView_FromMemory(bytes, static_cast<Py_ssize_t>(size), PyBUF_WRITE));
  }

  /// The number of an array with these bytes: the one that they already are, or else a copy.
  std::size_t store(nb::handle contiguous) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(contiguous.ptr(), &buffer, PyBUF_ANY_CONTIGUOUS) != 0) {
      throw nb::python_error();
    }
    const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
    const std::span bytes(static_cast<const std::uint8_t*>(buffer.buf), buffer.len);
    const auto found = allocated_.find(buffer.buf);
    if (found != allocated_.end() && batch_.arrays()[found->second].bytes.size() == bytes.size()) {
      return found->second;
    }
    batch_.set("", bytes);
    return batch_.arrays().size() - 1;
  }

 private:
  const data::Task& task_;
  std::atomic<std::uint64_t>& current_sample_;
  ArrayWriter& batch_;
  std::unordered_map<const void*, std::size_t> allocated_;
};

/// Turns Python's DataError into ours, which pipelines know. Others, such as Ctrl-C, pass.
template <class Call>
auto with_data_errors(Call call) {
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("rankwise._core").attr("DataError"))) throw;
    throw DataError(nb::str(error.value()).c_str());
  }
}

class PythonProducer final : public data::Producer {
 public:
  PythonProducer(nb::handle produce, nb::object owned)
      : produce_(produce), owned_(std::move(owned)) {}

  void produce(const data::Task& task, std::atomic<std::uint64_t>& current_sample,
               ArrayWriter& batch) override {
    const GilHeld gil;
    const nb::object job = nb::cast(Job(task, current_sample, batch));
    const nb::object result =
        nb::steal(parked_at_exit([&] { return PyObject_CallOneArg(produce_.ptr(), job.ptr()); }));
    if (!result) with_data_errors([] { throw nb::python_error(); });
  }

  ~PythonProducer() override {
    if (!owned_) return;
    const nb::gil_scoped_acquire gil;
    owned_.reset();
  }

 private:
  nb::handle produce_;
  nb::object owned_;
};

std::unique_ptr<data::Producer> open_python_dataset(const Fd& memory, int index, int count) {
  const nb::gil_scoped_acquire gil;
  const nb::object produce = with_data_errors([&] {
    return nb::module_::import_("rankwise._data.worker")
        .attr("open_producer")(memory.get(), index, count);
  });
  return std::make_unique<PythonProducer>(produce, produce);
}

}  // namespace

std::unique_ptr<data::Producer> python_producer(nb::handle produce) {
  return std::make_unique<PythonProducer>(produce, nb::object());
}

void bind_data_worker(nb::module_& module) {
  module.def("become_loader_worker", &data::become_worker);
  // Without the GIL, so that a dataset's own threads run between batches.
  module.def(
      "serve_batches", [] { data::serve_batches(open_python_dataset); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("batch_seeds",
             [](std::uint64_t seed, std::uint64_t epoch, const std::vector<std::uint64_t>& ids) {
               return data::batch_seeds(seed, epoch, ids);
             });
  nb::class_<Job>(module, "LoaderJob")
      .def_prop_ro("seed", [](const Job& self) { return self.task().seed; })
      .def_prop_ro("epoch", [](const Job& self) { return self.task().epoch; })
      .def_prop_ro("indices", [](const Job& self) { return self.task().indices; })
      .def_prop_ro("details",
                   [](const Job& self) {
                     return nb::bytes(self.task().details.data(), self.task().details.size());
                   })
      .def("begin_sample", &Job::begin_sample)
      .def("end_samples", &Job::end_samples)
      .def("allocate", &Job::allocate, nb::sig("def allocate(self, size: int, /) -> memoryview"))
      .def("store", &Job::store);
}

}  // namespace rankwise::python
