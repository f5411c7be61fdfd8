#include "rankwise/checkpoints.h"

#include "checkpoint/run.h"
#include "rankwise/seeds.h"

namespace rankwise {

Checkpoints::Checkpoints(const std::filesystem::path& directory, const CheckpointOptions& options)
    : run_(std::make_unique<checkpoint::Run>(directory, options.keep)) {}

Checkpoints::Checkpoints(Checkpoints&&) noexcept = default;
Checkpoints& Checkpoints::operator=(Checkpoints&&) noexcept = default;
Checkpoints::~Checkpoints() = default;

std::optional<Checkpoint> Checkpoints::find_latest(const std::filesystem::path& directory) {
  const checkpoint::Directory folders(directory);
  const std::optional<checkpoint::Found> found = folders.latest();
  return found ? std::optional(describe(folders, *found)) : std::nullopt;
}

std::int64_t Checkpoints::run() const { return run_->number(); }

std::optional<Checkpoint> Checkpoints::latest() const { return run_->latest(); }

void Checkpoints::add(const std::string& name, Tracked tracked) {
  run_->add_tracked_name(name);
  tracked_.emplace(name, std::move(tracked));
}

std::optional<Checkpoint> Checkpoints::resume() {
  const std::optional<checkpoint::Resumption> found = run_->resume();
  if (!found) return std::nullopt;
  for (const auto& [name, tracked] : tracked_) tracked.set(found->state.tracked.at(name));
  if (found->resized) {
    reseed_after_resize(found->state.generators, found->checkpoint.step);
  } else {
    load_rng_state_dict(found->state.generators);
  }
  return found->checkpoint;
}

Checkpoint Checkpoints::save(
    std::int64_t step, const std::function<void(const std::filesystem::path& folder)>& write) {
  const std::filesystem::path folder = run_->begin_save(step);
  checkpoint::RankState state;
  try {
    write(folder);
    state.generators = rng_state_dict();
    for (const auto& [name, tracked] : tracked_) state.tracked[name] = tracked.get();
  } catch (...) {
    run_->fail_save(current_error_message());
    throw;
  }
  return run_->finish_save(state);
}

}  // namespace rankwise
