#include "checkpoint/run.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <future>

#include "base/strformat.h"
#include "bindings.h"
#include "checkpoint/vault/process.h"
#include "gil.h"

namespace rankwise::python {
namespace {

using namespace nb::literals;
using checkpoint::Resumption;
using checkpoint::Run;
using checkpoint::Shape;
using checkpoint::Sharing;
using checkpoint::TensorInfo;
using WithoutGil = nb::call_guard<GilReleased>;

/// How a future tells the thread that commits, which then needs no GIL to learn of it.
struct WriteOutcome {
  std::promise<void> promise;
};

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class Integer>
Integer bounded(std::string_view what, const nb::int_& value) {
  if (Integer number = 0; nb::try_cast(value, number)) return number;
  throw ConfigError(strformat("{} must be from 0 to 2^{} - 1, got {:.40}", what,
                              std::numeric_limits<Integer>::digits, nb::repr(value).c_str()));
}

/// From a Memory of leaves.py.
storage::MutableBytes bytes_of(nb::handle memory) {
  return {reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(memory.attr("address"))),
          nb::cast<std::size_t>(memory.attr("size"))};
}

checkpoint::TensorSource source_of(nb::handle sources, const char* kind) {
  return [sources, kind](std::size_t index) {
    const GilHeld gil;
    const nb::object chosen = sources[index].attr(kind);
    nb::object memory = call_python(chosen.is_none() ? sources[index].attr("memory") : chosen);
    const storage::Bytes bytes = bytes_of(memory);
    const auto let_go = [](PyObject* owner) {
      const GilHeld again;
      Py_DECREF(owner);
    };
    return checkpoint::TensorBytes{bytes,
                                   std::shared_ptr<PyObject>(memory.release().ptr(), let_go)};
  };
}

/// From the FlatStates of flatten.py. No source may be called once those are gone.
checkpoint::RankState state_of(nb::handle generators, const nb::dict& tracked) {
  checkpoint::RankState state{to_config(generators)};
  for (const auto [name, flat] : tracked) {
    const nb::handle sources = flat.attr("sources");
    checkpoint::ObjectState& object = state.tracked[nb::cast<std::string>(name)];
    object.state = nb::cast<std::string>(flat.attr("text"));
    object.source = source_of(sources, "memory");
    for (const nb::handle source : sources) {
      object.tensors.push_back(nb::cast<TensorInfo>(source.attr("info")));
      if (!source.attr("on_gpu").is_none()) object.source_in_place = source_of(sources, "on_gpu");
    }
  }
  return state;
}

std::vector<std::string> vault_command() {
  const GilHeld gil;
  const nb::object sys = nb::module_::import_("sys"),
                   encode = nb::module_::import_("os").attr("fsencode");
  const auto word = [&](nb::handle text) {
    return text_of(nb::bytes(call_python(encode, nb::str(text))));
  };
  std::vector<std::string> command{
      word(sys.attr("executable")), "-c",
      "import sys; sys.path[:] = sys.argv[1:]; import rankwise._core as core; core.run_vault()"};
  for (const nb::handle folder : nb::list(sys.attr("path"))) command.push_back(word(folder));
  return command;
}

void bind_values(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint", "A whole checkpoint or snapshot.")
      .def_prop_ro(
          "path",
          [](const Checkpoint& self) {
            return self.source == Checkpoint::Source::storage ? std::optional(self.path)
                                                              : std::nullopt;
          },
          "The folder that the ranks filled, or a local copy of it. None for a snapshot.")
      .def_prop_ro(
          "location",
          [](const Checkpoint& self) {
            return nb::steal<nb::str>(PyUnicode_DecodeFSDefault(self.location.c_str()));
          },
          "Its path or URL in storage.")
      .def_prop_ro(
          "source",
          [](const Checkpoint& self) {
            return std::array{"storage", "memory", "peer"}.at(
                static_cast<std::size_t>(self.source));
          },
          "Where it is read from: storage, memory or peer.")
      .def_ro("run", &Checkpoint::run)
      .def_ro("step", &Checkpoint::step)
      .def_ro("world_size", &Checkpoint::world_size, "Of the job that saved it.")
      .def("__repr__", [](nb::pointer_and_handle<Checkpoint> self) {
        return nb::str("Checkpoint(location={!r}, run={}, step={}, world_size={})")
            .format(self.h.attr("location"), self.p->run, self.p->step, self.p->world_size);
      });

  nb::enum_<Sharing>(module, "Sharing")
      .value("own", Sharing::own)
      .value("buffer", Sharing::buffer)
      .value("replicated", Sharing::replicated)
      .value("shard", Sharing::shard)
      .value("replicated_shard", Sharing::replicated_shard);

  nb::class_<TensorInfo>(module, "TensorInfo")
      .def(
          "__init__",
          [](TensorInfo* self, std::string name, std::string_view dtype, std::int64_t item_bytes,
             Shape shape, Shape offset, Shape local_shape, Sharing sharing) {
            new (self)
                TensorInfo(checkpoint::as_stored({std::move(name),
                                                  std::string(dtype),
                                                  std::move(shape),
                                                  {std::move(offset), std::move(local_shape)},
                                                  sharing},
                                                 item_bytes));
          },
          "name"_a, "dtype"_a, "item_bytes"_a, "shape"_a, "offset"_a, "local_shape"_a, "sharing"_a)
      .def_ro("name", &TensorInfo::name);

  nb::class_<WriteOutcome>(module, "WriteOutcome")
      .def("succeed", [](WriteOutcome& self) { self.promise.set_value(); })
      .def(
          "fail",
          [](WriteOutcome& self, const std::string& error) {
            self.promise.set_exception(
                std::make_exception_ptr(Error("the write in the background failed: " + error)));
          },
          "error"_a);
}

void bind_resumption(nb::module_& module) {
  nb::class_<Resumption>(module, "Resumption")
      .def_ro("checkpoint", &Resumption::checkpoint, nb::rv_policy::copy)
      .def_prop_ro("resized", [](const Resumption& self) { return self.state.resized(); })
      .def("generators", [](Resumption& self) { return from_config(self.state.generators()); })
      .def(
          "state",
          [](Resumption& self, const std::string& name) -> std::string_view {
            return self.state.state(name);
          },
          "name"_a)
      .def(
          "read",
          [](Resumption& self, const std::string& name, const nb::list& targets) {
            std::vector<checkpoint::TensorRequest> requests;
            for (const nb::handle target : targets) {
              requests.push_back({nb::cast<TensorInfo>(target[0]), bytes_of(target[1])});
            }
            const GilReleased released;
            const SlowWork slow("resume");
            self.state.read(name, requests);
          },
          "name"_a, "targets"_a);
}

void construct(Run* self, const std::optional<nb::bytes>& directory,
               const std::optional<nb::int_>& keep, const std::optional<nb::bytes>& start_from,
               bool ephemeral, const std::optional<nb::int_>& snapshot_every,
               double persist_seconds, bool peer_copy) {
  CheckpointOptions options{.keep = std::nullopt,
                            .ephemeral = ephemeral,
                            .persist_seconds = persist_seconds,
                            .peer_copy = peer_copy};
  if (keep) options.keep = bounded<int>("keep", *keep);
  if (start_from) options.start_from = text_of(*start_from);
  if (snapshot_every)
    options.snapshot_every = bounded<std::int64_t>("snapshot_every", *snapshot_every);
  const auto location = directory ? std::optional(text_of(*directory)) : std::nullopt;
  const GilReleased released;
  new (self) Run(location, options);
}

std::unique_ptr<Resumption> begin_resume(Run& self, const std::optional<nb::int_>& step) {
  const auto number = step ? std::optional(bounded<std::int64_t>("a step", *step)) : std::nullopt;
  const GilReleased released;
  return self.begin_resume(number);
}

storage::Path begin_save(Run& self, const nb::int_& step, bool pin, bool is_failing) {
  const auto number = bounded<std::int64_t>("a step", step);
  const GilReleased released;
  return self.begin_save(number, pin, is_failing);
}

WriteOutcome commit_after(Run& self) {
  WriteOutcome outcome;
  self.commit_after(outcome.promise.get_future());
  return outcome;
}

void finish_save(Run& self, nb::handle generators, const nb::dict& tracked) {
  checkpoint::RankState state = state_of(generators, tracked);
  const GilReleased released;
  self.finish_save(std::move(state));
}

bool begin_snapshot(Run& self, const nb::int_& step, bool force, bool is_failing) {
  const auto number = bounded<std::int64_t>("a step", step);
  const GilReleased released;
  return self.begin_snapshot(number, force, is_failing);
}

void finish_snapshot(Run& self, std::int64_t step, nb::handle generators, const nb::dict& tracked,
                     const std::vector<std::uintptr_t>& steady) {
  checkpoint::RankState state = state_of(generators, tracked);
  state.steady = {steady.begin(), steady.end()};
  const GilReleased released;
  self.finish_snapshot(step, std::move(state));
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  connect_s3_through_boto();
  checkpoint::vault::set_vault_command(vault_command);
  module.def("run_vault", [] { checkpoint::vault::run_vault(); }, WithoutGil());
  bind_values(module);
  bind_resumption(module);
  nb::class_<Run>(module, "CheckpointRun")
      .def("__init__", &construct, "directory"_a.none(), "keep"_a.none(), "start_from"_a.none(),
           "ephemeral"_a, "snapshot_every"_a.none(), "persist_seconds"_a, "peer_copy"_a)
      .def_prop_ro("number", &Run::number)
      .def("latest", &Run::latest, WithoutGil())
      .def("track", &Run::track, "name"_a, "replicated"_a.none())
      .def("begin_resume", &begin_resume, "step"_a.none(),
           nb::sig("def begin_resume(self, step: int | None) -> Resumption | None"))
      .def("finish_resume", &Run::finish_resume, "resumption"_a, WithoutGil())
      .def("begin_save", &begin_save, "step"_a, "pin"_a, "is_failing"_a)
      .def("commit_after", &commit_after)
      .def("finish_save", &finish_save, "generators"_a, "tracked"_a)
      .def("fail_save", &Run::fail_save, "error"_a, WithoutGil())
      .def("begin_snapshot", &begin_snapshot, "step"_a, "force"_a, "is_failing"_a)
      .def("finish_snapshot", &finish_snapshot, "step"_a, "generators"_a, "tracked"_a, "steady"_a)
      .def("fail_snapshot", &Run::fail_snapshot, "step"_a, "error"_a, WithoutGil())
      .def("await_copies", &Run::await_copies, WithoutGil())
      .def("flush", &Run::flush, WithoutGil())
      .def(
          "close", [](Run& self, double patience) { self.close(Seconds(patience)); }, "patience"_a,
          WithoutGil());
  module.def(
      "find_latest_checkpoint",
      [](const nb::bytes& directory) {
        const std::string location = text_of(directory);
        const GilReleased released;
        return checkpoint::find_latest(location);
      },
      "directory"_a);
}

}  // namespace rankwise::python
