#include "data.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "data/feed.h"
#include "data/limits.h"
#include "data/pool.h"
#include "data/shared_memory.h"
#include "data/worker.h"
#include "gil.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using data::Cursor;
using data::Feed;
using data::Pipeline;
using data::Plan;
using data::Pool;
using Indices = std::vector<std::uint64_t>;
using Seconds = std::chrono::duration<double>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const std::string_view name = name_of(dtype);
  if (dtype == DType::bfloat16) throw DataError("NumPy has no bfloat16");
  const Code code = dtype == DType::boolean     ? Code::Bool
                    : name.starts_with("float") ? Code::Float
                    : name.starts_with("uint")  ? Code::UInt
                                                : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(size_of(dtype) * 8), 1};
}

template <class Wait>
auto without_gil(Wait wait) {
  const GilReleased released;
  return wait();
}

/// Constructs a Dataset on first use, and keeps the result in its Python object.
std::shared_ptr<const DatasetReader> reader_of(nb::handle dataset) {
  using Shared = std::shared_ptr<const DatasetReader>;
  if (!nb::hasattr(dataset, "_reader")) {
    const auto& description = nb::cast<const Dataset&>(dataset);
    auto* reader = new Shared(without_gil([&] { return description.open(); }));
    dataset.attr("_reader") =
        nb::capsule(reader, [](void* kept) noexcept { delete static_cast<Shared*>(kept); });
  }
  return *static_cast<Shared*>(nb::cast<nb::capsule>(dataset.attr("_reader")).data());
}

std::unique_ptr<Pipeline> native_inline_pipeline(nb::handle dataset) {
  return data::inline_pipeline(data::native_producer(reader_of(dataset), nullptr));
}

void bind_dataset(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset", nb::dynamic_attr())
      .def("size", [](nb::handle self) { return reader_of(self)->size(); })
      .def(
          "read",
          [](nb::handle self, Indices indices) {
            const std::unique_ptr<Pipeline> pipeline = native_inline_pipeline(self);
            pipeline->submit({.indices = std::move(indices)}, std::nullopt);
            return to_numpy(pipeline->take());
          },
          nb::sig("def read(self, indices: Sequence[int], /) -> dict[str, typing.Any]"))
      .def("__getstate__",
           [](const Dataset& self) { return std::pair(self.type, self.config.dump()); })
      .def("__setstate__", [](Dataset* self, const std::pair<std::string, std::string>& state) {
        new (self) Dataset{state.first, Config::parse(state.second)};
      });
}

void bind_order(nb::module_& module) {
  module.def("loader_shard", [] {
    const data::Shard shard = data::Shard::of_this_rank();
    return std::pair(shard.replica, shard.replicas);
  });
  nb::class_<Plan>(module, "LoaderPlan")
      .def("__init__",
           [](Plan* self, std::uint64_t size, std::int64_t batch_size, bool shuffle, bool drop_last,
              std::uint64_t seed, bool shard) {
             new (self) Plan({size, batch_size, shuffle, drop_last, seed,
                              shard ? data::Shard::of_this_rank() : data::Shard{}});
           })
      .def("steps", [](const Plan& self) { return self.steps(); });
  nb::class_<Cursor>(module, "LoaderCursor")
      .def(
          "__init__",
          [](Cursor* self, std::optional<std::uint64_t> size, std::uint64_t seed, bool shuffle,
             std::optional<int> iterators) { new (self) Cursor({size, seed, shuffle, iterators}); },
          "size"_a.none(), "seed"_a, "shuffle"_a, "iterators"_a.none())
      .def_prop_ro("epoch", &Cursor::epoch)
      .def_prop_ro("samples", &Cursor::samples)
      .def_prop_ro("iterating", &Cursor::iterating)
      .def_prop_ro("wait_seconds", &Cursor::wait_seconds)
      .def("start_epoch", &Cursor::start_epoch)
      .def("advance_to", &Cursor::advance_to)
      .def("finish_epoch", &Cursor::finish_epoch)
      .def("set_epoch", &Cursor::set_epoch)
      .def("set_dataset_size", &Cursor::set_dataset_size)
      .def(
          "state_dict", [](const Cursor& self) { return from_config(self.state_dict()); },
          nb::sig("def state_dict(self) -> dict[str, typing.Any]"))
      .def(
          "load_state_dict",
          [](Cursor& self, nb::handle state) { self.load_state_dict(to_config(state)); },
          "state"_a.none())
      .def("count_wait", [](Cursor& self, std::int64_t nanoseconds, bool delivered) {
        self.count_wait(std::chrono::nanoseconds(nanoseconds), delivered);
      });
}

void bind_pool(nb::module_& module) {
  module.attr("MAX_LOADER_WORKERS") = data::kMaxWorkers;
  module.attr("MAX_LOADER_PREFETCH") = data::kMaxPrefetch;
  module.attr("MAX_LOADER_BATCH_SIZE") = data::kMaxBatchSize;
  module.def("is_loader_worker", &data::is_worker);
  module.def("make_shared_memory", [] { return data::make_shared_memory(0).release(); });
  nb::class_<Pool>(module, "LoaderPool")
      .def("__init__",
           [](Pool* self, int size, std::vector<std::string> arguments) {
             new (self) Pool(
                 size, {.arguments = std::move(arguments), .environment = current_environment()});
           })
      .def("pids", &Pool::pids);
}

std::unique_ptr<Pipeline> pipeline_on(std::shared_ptr<Pool> pool, data::Recipe recipe,
                                      std::optional<int> prefetch, std::optional<double> timeout) {
  data::PipelineOptions options{.prefetch_factor = prefetch};
  if (timeout) options.timeout = Seconds(*timeout);
  return data::worker_pipeline(std::move(pool), std::move(recipe), options);
}

nb::object with_valid(std::optional<Batch> batch) {
  if (!batch) return nb::none();
  const std::size_t valid = batch->valid();
  return nb::make_tuple(to_numpy(std::move(*batch)), valid);
}

void bind_pipeline(nb::module_& module) {
  nb::class_<Pipeline>(module, "LoaderPipeline")
      .def_static("native_inline", &native_inline_pipeline)
      .def_static(
          "python_inline",
          [](nb::handle produce) { return data::inline_pipeline(python_producer(produce)); })
      .def_static(
          "native",
          [](std::shared_ptr<Pool> pool, nb::handle dataset, std::optional<int> prefetch,
             std::optional<double> timeout) {
            data::Recipe recipe = data::native_recipe(nb::cast<const Dataset&>(dataset),
                                                      reader_of(dataset)->size(), std::nullopt);
            return pipeline_on(std::move(pool), std::move(recipe), prefetch, timeout);
          },
          "pool"_a, "dataset"_a, "prefetch"_a.none(), "timeout"_a.none())
      .def_static(
          "python",
          [](std::shared_ptr<Pool> pool, int memory, std::optional<int> prefetch,
             std::optional<double> timeout) {
            return pipeline_on(std::move(pool), {.foreign = Fd(memory)}, prefetch, timeout);
          },
          "pool"_a, "owned_fd"_a, "prefetch"_a.none(), "timeout"_a.none())
      .def("size", &Pipeline::size)
      .def("capacity", &Pipeline::capacity)
      .def("cancel", &Pipeline::cancel)
      .def(
          "submit",
          [](Pipeline& self, std::uint64_t seed, std::uint64_t epoch, Indices indices,
             const nb::bytes& details, std::optional<int> worker) {
            self.submit({seed, epoch, std::move(indices), {details.c_str(), details.size()}},
                        worker);
          },
          "seed"_a, "epoch"_a, "indices"_a, "details"_a, "worker"_a = nb::none())
      .def(
          "take", [](Pipeline& self) { return to_numpy(without_gil([&] { return self.take(); })); },
          nb::sig("def take(self) -> typing.Any"))
      .def(
          "peek",
          [](Pipeline& self) {
            std::optional<Batch> batch = self.peek();
            return batch ? to_numpy(std::move(*batch)) : nb::none();
          },
          nb::sig("def peek(self) -> typing.Any"));
  nb::class_<Feed>(module, "LoaderFeed")
      .def(nb::init<const Plan&, Cursor&, Pipeline&, bool>(), nb::keep_alive<1, 3>(),
           nb::keep_alive<1, 4>())
      .def("seek", &Feed::seek)
      .def(
          "next", [](Feed& self) { return with_valid(without_gil([&] { return self.next(); })); },
          nb::sig("def next(self) -> tuple[typing.Any, int] | None"));
}

}  // namespace

nb::object to_numpy(Batch batch) {
  const auto* held = new Batch(std::move(batch));
  const nb::capsule owner(held, [](void* kept) noexcept { delete static_cast<Batch*>(kept); });
  const auto view = [&owner](const Array& array) {
    return nb::ndarray<nb::numpy>(array.bytes.data(), array.shape.size(), array.shape.data(), owner,
                                  nullptr, to_dlpack(array.dtype))
        .cast(nb::rv_policy::reference);
  };
  if (held->arrays().empty() || held->arrays().front().name.empty()) {
    nb::list list;
    for (const Array& array : held->arrays()) list.append(view(array));
    return list;
  }
  nb::dict dict;
  for (const Array& array : held->arrays()) dict[nb::cast(array.name)] = view(array);
  return dict;
}

void bind_data(nb::module_& module) {
  bind_dataset(module);
  bind_order(module);
  bind_pool(module);
  bind_data_worker(module);
  bind_pipeline(module);
}

}  // namespace rankwise::python
