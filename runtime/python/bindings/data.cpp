#include "data.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "data/limits.h"
#include "data/workers/feed.h"
#include "data/workers/pool.h"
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
const data::OpenedDataset& opened(nb::handle dataset) {
  using data::OpenedDataset;
  if (!nb::hasattr(dataset, "_opened")) {
    const auto& description = nb::cast<const Dataset&>(dataset);
    auto* made = new OpenedDataset(without_gil([&] { return OpenedDataset::open(description); }));
    dataset.attr("_opened") =
        nb::capsule(made, [](void* kept) noexcept { delete static_cast<OpenedDataset*>(kept); });
  }
  return *static_cast<OpenedDataset*>(nb::cast<nb::capsule>(dataset.attr("_opened")).data());
}

std::unique_ptr<Pipeline> native_inline_pipeline(nb::handle dataset) {
  return data::inline_pipeline(data::native_producer(opened(dataset).reader, nullptr));
}

void bind_dataset(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset", nb::dynamic_attr())
      .def("size", [](nb::handle self) { return opened(self).reader->size(); })
      .def("marks",
           [](nb::handle self) {
             const sources::FileMarks& marks = opened(self).files;
             return std::pair(marks.contents, marks.inodes);
           })
      .def("require_same",
           [](nb::handle self, std::uint64_t size, std::uint64_t contents, std::uint64_t inodes) {
             opened(self).require_same(size, {contents, inodes});
           })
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

std::unique_ptr<Pipeline> pipeline_on(const std::shared_ptr<Pool>& pool, data::Recipe recipe,
                                      std::optional<int> prefetch, std::optional<double> timeout) {
  data::PipelineOptions options{.prefetch_factor = prefetch};
  if (timeout) options.timeout = Seconds(*timeout);
  return without_gil([&] { return data::worker_pipeline(pool, std::move(recipe), options); });
}

nb::object with_valid(std::optional<Batch> batch) {
  if (!batch) return nb::none();
  const std::size_t valid = batch->valid();
  return nb::make_tuple(to_numpy(std::move(*batch)), valid);
}

void bind_pipeline(nb::module_& module) {
  module.attr("MAX_LOADER_PREFETCH") = data::kMaxPrefetch;
  nb::class_<Pipeline>(module, "LoaderPipeline")
      .def_static("native_inline", &native_inline_pipeline)
      .def_static(
          "python_inline",
          [](nb::handle produce) { return data::inline_pipeline(python_producer(produce)); })
      .def_static(
          "native",
          [](const std::shared_ptr<Pool>& pool, nb::handle dataset, std::optional<int> prefetch,
             std::optional<double> timeout) {
            data::Recipe recipe = data::native_recipe(nb::cast<const Dataset&>(dataset),
                                                      opened(dataset), std::nullopt);
            return pipeline_on(pool, std::move(recipe), prefetch, timeout);
          },
          "pool"_a, "dataset"_a, "prefetch"_a.none(), "timeout"_a.none())
      .def_static(
          "python",
          [](const std::shared_ptr<Pool>& pool, int memory, std::optional<int> prefetch,
             std::optional<double> timeout) {
            return pipeline_on(pool, {.foreign = Fd(memory)}, prefetch, timeout);
          },
          "pool"_a, "owned_fd"_a, "prefetch"_a.none(), "timeout"_a.none())
      .def("size", &Pipeline::size)
      .def("capacity", &Pipeline::capacity)
      .def("cancel", &Pipeline::cancel)
      .def(
          "submit",
          [](Pipeline& self, const Cursor& cursor, Indices indices, const nb::bytes& details,
             std::optional<int> worker) {
            self.submit({cursor.seed(),
                         cursor.epoch(),
                         std::move(indices),
                         {details.c_str(), details.size()},
                         cursor.blend_turn(cursor.epoch())},
                        worker);
          },
          "cursor"_a, "indices"_a, "details"_a, "worker"_a = nb::none())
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
  bind_data_order(module);
  bind_data_worker(module);
  bind_pipeline(module);
}

}  // namespace rankwise::python
