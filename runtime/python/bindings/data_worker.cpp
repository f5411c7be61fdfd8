#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "data.h"
#include "data/limits.h"
#include "data/order/hash_bytes.h"
#include "data/order/mix.h"
#include "data/order/sample_seeds.h"
#include "data/sources/blend_plan.h"
#include "data/workers/pool.h"
#include "data/workers/shared_memory.h"
#include "data/workers/worker.h"
#include "data_job.h"
#include "gil.h"
#include "held_buffer.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using Descriptors = std::array<int, 3>;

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
    const sources::BlendTurn turn(task.blend_turn);
    const GilHeld gil;
    const nb::object job = nb::cast(Job(task, current_sample, batch));
    with_data_errors([&] { call_python(produce_, job); });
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

// A pool calls `start` under its lock, so nothing may ask for that lock while it holds the GIL.
void bind_pool(nb::module_& module) {
  module.attr("MAX_LOADER_WORKERS") = data::kMaxWorkers;
  module.def("is_loader_worker", &data::is_worker);
  module.def("require_may_start_workers", &data::require_may_start_workers);
  module.def("loader_worker_variables", &data::worker_variables);
  module.def("make_shared_memory", [] { return data::make_shared_memory(0).release(); });
  nb::class_<data::Pool>(module, "LoaderPool")
      .def(
          "__init__",
          [](data::Pool* self, int size, nb::handle start) {
            new (self) data::Pool(size, [start = nb::borrow(start)](const data::WorkerEnds& ends,
                                                                    const std::vector<int>& ours) {
              const GilHeld gil;
              const auto [pid, reaper] = nb::cast<std::pair<int, int>>(call_python(
                  start, Descriptors{ends.commands, ends.descriptors, ends.parent}, ours));
              return data::StartedWorker{pid, Fd(reaper)};
            });
          },
          "size"_a, "start"_a)
      .def("pids", &data::Pool::pids, nb::call_guard<GilReleased>());
}

}  // namespace

std::unique_ptr<data::Producer> python_producer(nb::handle produce) {
  return std::make_unique<PythonProducer>(produce, nb::object());
}

void bind_data_worker(nb::module_& module) {
  bind_pool(module);
  // Without the GIL, so that a dataset's own threads run between batches.
  module.def(
      "serve_batches",
      [](const std::vector<int>& ends) {
        data::serve_batches({ends.at(0), ends.at(1), ends.at(2)}, open_python_dataset);
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "hash_bytes",
      [](nb::handle contiguous, std::uint64_t hash) {
        return data::hash_bytes(HeldBuffer(contiguous, PyBUF_ANY_CONTIGUOUS).bytes(), hash);
      },
      "contiguous"_a, "hash"_a = 0);
  module.def("hash_numbers", [](const std::vector<std::uint64_t>& numbers, std::uint64_t hash) {
    for (const std::uint64_t number : numbers) hash = data::combine(hash, number);
    return hash;
  });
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
      .def("get_samples", &Job::get_samples)
      .def("stack", &Job::stack,
           nb::sig("def stack(self, rows: list[typing.Any], /) -> memoryview | None"))
      .def("allocate", &Job::allocate, nb::sig("def allocate(self, size: int, /) -> memoryview"))
      .def("store", &Job::store);
}

}  // namespace rankwise::python
