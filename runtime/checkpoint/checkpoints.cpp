#include "rankwise/checkpoints.h"

#include "base/strformat.h"
#include "checkpoint/format/tagged_json.h"
#include "checkpoint/run.h"
#include "cuda/driver.h"
#include "rankwise/seeds.h"

namespace rankwise {
namespace {

using checkpoint::ObjectState;
using checkpoint::TensorInfo;

TensorInfo describe(const std::string& name, const Buffer& buffer) {
  const checkpoint::Shape shape{static_cast<std::int64_t>(buffer.count)};
  return checkpoint::as_stored(
      {name, std::string(name_of(buffer.dtype)), shape, checkpoint::Box::whole(shape)},
      static_cast<std::int64_t>(size_of(buffer.dtype)));
}

storage::MutableBytes bytes_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.data), buffer.bytes()};
}

ObjectState state_of(const std::string& name, const Buffer& buffer) {
  return {.state = Config{{"$buffer", name}}.dump(),
          .tensors = {describe(name, buffer)},
          .source = [buffer](std::size_t) { return checkpoint::TensorBytes{bytes_of(buffer)}; }};
}

void restore(checkpoint::StateReader& reader, const std::string& name,
             const std::function<Buffer(std::optional<std::size_t>)>& view) {
  const auto& saved = reader.tensors(name);
  if (saved.size() != 1) throw ConfigError(strformat("\"{}\" was not saved as one buffer", name));
  const Buffer buffer = view(checkpoint::element_count(saved[0].info.shape));
  reader.read(name, {{describe(name, buffer), bytes_of(buffer)}});
}

bool is_failing() { return std::uncaught_exceptions() > 0 || std::current_exception(); }

}  // namespace

Checkpoints::Checkpoints(const std::filesystem::path& directory, const CheckpointOptions& options)
    : run_(std::make_unique<checkpoint::Run>(directory.native(), options)) {}

Checkpoints::Checkpoints(std::nullopt_t, const CheckpointOptions& options)
    : run_(std::make_unique<checkpoint::Run>(std::nullopt, options)) {}

Checkpoints::Checkpoints(Checkpoints&&) noexcept = default;
Checkpoints& Checkpoints::operator=(Checkpoints&&) noexcept = default;
Checkpoints::~Checkpoints() = default;

std::optional<Checkpoint> Checkpoints::find_latest(const std::filesystem::path& directory) {
  return checkpoint::find_latest(directory);
}

std::int64_t Checkpoints::run() const { return run_->number(); }

std::optional<Checkpoint> Checkpoints::latest() const { return run_->latest(); }

void Checkpoints::add(const std::string& name, Tracked tracked, std::optional<bool> replicated) {
  // What cannot be saved is refused now.
  if (tracked.get) checkpoint::to_tagged_json(tracked.get());
  if (tracked.view && cuda::is_device_memory(tracked.view(std::nullopt).data)) {
    throw ConfigError(strformat("\"{}\" is on a GPU; track a copy in host memory", name));
  }
  run_->track(name, replicated);
  tracked_.emplace(name, std::move(tracked));
}

std::optional<Checkpoint> Checkpoints::resume(std::optional<std::int64_t> step) {
  const std::unique_ptr<checkpoint::Resumption> found = run_->begin_resume(step);
  if (!found) return std::nullopt;
  const SlowWork slow("resume");
  for (const auto& [name, tracked] : tracked_) {
    if (tracked.view) {
      restore(found->state, name, tracked.view);
    } else {
      tracked.set(checkpoint::from_tagged_json(found->state.state(name)));
    }
  }
  if (found->state.resized()) {
    reseed_after_resize(found->state.generators(), found->checkpoint.step);
  } else {
    load_rng_state_dict(found->state.generators());
  }
  run_->finish_resume(*found);
  return found->checkpoint;
}

Checkpoint Checkpoints::save(std::int64_t step, const Write& write, const SaveOptions& options) {
  const std::filesystem::path folder = run_->begin_save(step, options.pin, is_failing());
  checkpoint::RankState state;
  try {
    if (write) write(folder);
    state = this->state();
  } catch (...) {
    run_->fail_save(current_error_message());
    throw;
  }
  return run_->finish_save(std::move(state));
}

bool Checkpoints::snapshot(std::int64_t step, bool force) {
  if (!run_->begin_snapshot(step, force, is_failing())) return false;
  checkpoint::RankState state;
  try {
    state = this->state();
  } catch (...) {
    run_->fail_snapshot(step, current_error_message());
    throw;
  }
  run_->finish_snapshot(step, std::move(state));
  return true;
}

checkpoint::RankState Checkpoints::state() const {
  checkpoint::RankState state{rng_state_dict()};
  for (const auto& [name, tracked] : tracked_) {
    state.tracked[name] = tracked.view ? state_of(name, tracked.view(std::nullopt))
                                       : ObjectState{checkpoint::to_tagged_json(tracked.get())};
  }
  return state;
}

void Checkpoints::commit_after(std::shared_future<void> future) {
  if (!future.valid()) throw ConfigError("commit_after needs a valid future");
  run_->commit_after(std::move(future));
}

void Checkpoints::flush() { run_->flush(); }

}  // namespace rankwise
