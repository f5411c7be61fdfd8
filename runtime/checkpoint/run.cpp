#include "checkpoint/run.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/system.h"
#include "checkpoint/directory/volume.h"
#include "checkpoint/format/tagged_json.h"
#include "checkpoint/snapshot/finding.h"
#include "data/live_loaders.h"
#include "state/heartbeat.h"
#include "state/losses.h"
#include "state/queued_work.h"
#include "state/world_sizes.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProbes = "_rankwise/probes";

void check_options(const CheckpointOptions& options, bool has_storage) {
  if (options.keep && *options.keep < 1)
    throw ConfigError(strformat("keep must be at least 1, got {}", *options.keep));
  if (options.snapshot_every && *options.snapshot_every < 1) {
    throw ConfigError(
        strformat("snapshot_every must be at least 1, got {}", *options.snapshot_every));
  }
  if (!(options.persist_seconds >= 0))
    throw ConfigError(
        strformat("persist_seconds must be 0 or more, got {}", options.persist_seconds));
  if (has_storage || VaultSession::has_agent()) return;
  throw ConfigError(
      "checkpoints with no directory are only snapshots, which need Rankwise's agent to outlive "
      "the ranks. "
      "Give a directory, or start the program with `rankwise run` or in a TrainingJob");
}

void check_step(std::int64_t step) {
  if (step < 0) throw ConfigError(strformat("a step must not be negative, got {}", step));
}

Checkpoint describe(const Snapshot& snapshot) {
  const vault::Header& header = snapshot.whole.header;
  return {.run = header.save.key.run,
          .step = header.save.key.step,
          .world_size = header.world_size,
          .location = snapshot.location(),
          .source = snapshot.is_from_peer ? Checkpoint::Source::peer : Checkpoint::Source::memory};
}

}  // namespace

Run::Run(const std::optional<std::string>& directory, const CheckpointOptions& options)
    : must_prove_resizing_(!possible_world_sizes().empty()), process_(::getpid()) {
  check_options(options, directory.has_value());
  const Clock::time_point began = Clock::now();
  heartbeat::send_joining();
  if (directory) open_storage(*directory, options);
  snapshots_ =
      std::make_unique<Snapshots>(storage_ ? storage_->locate() : "", directory_.get(), options);
  find_start(options);
  time_finding_ = Clock::now() - began;
}

void Run::open_storage(const std::string& directory, const CheckpointOptions& options) {
  together("Checkpoints", true, [&] {
    storage_ = storage::open(directory);
    if (const auto folder = storage_->folder(); folder && !options.ephemeral)
      require_lasting(*folder);
    if (ProcessState().is_main_process())
      directory_ = std::make_unique<Directory>(*storage_, options.keep);
    return "";
  });
  check_storage_is_shared();
}

Run::~Run() { close(std::uncaught_exceptions() > 0 ? 0s : ProcessState().timeout()); }

// Also finds a directory that cannot be written now, and not at the first save.
void Run::check_storage_is_shared() {
  const std::string probe = together("Checkpoints (probe)", directory_ != nullptr, [&] {
    std::string name = random_name();
    write_text(*storage_, storage::join(kProbes, name), "probe");
    return name;
  });
  together("Checkpoints (storage check)", true, [&] {
    await_shared(*storage_, kProbes, probe);
    return "";
  });
  together("Checkpoints (end of probe)", directory_ != nullptr, [&] {
    storage_->remove(storage::join(kProbes, probe));
    return "";
  });
}

std::optional<Source> Run::find_in(const std::shared_ptr<const Storage>& storage,
                                   const std::optional<SaveId>& rival, Rollback& rollback) {
  std::unique_ptr<Catalog> catalog;
  together("Checkpoints (list)", ProcessState().is_main_process(), [&] {
    catalog = std::make_unique<Catalog>(*storage, Ownership::directory_id(*storage));
    return "";
  });
  std::optional<Source> found = find_latest_together(storage, catalog.get(), rival, rollback);
  if (storage != storage_) return found;
  number_ = std::stoll(together("Checkpoints (number)", directory_ != nullptr, [&] {
    directory_->begin_run_after(*catalog);
    if (latest_snapshot_) directory_->begin_run_at(latest_snapshot_->whole.header.save.key.run);
    return std::to_string(directory_->run());
  }));
  return found;
}

void Run::find_own_start(Rollback& rollback) {
  std::optional<Snapshot>& snapshot = latest_snapshot_ = snapshots_->find(rollback);
  const bool is_suspect = snapshot && has_failed_twice(*snapshot);
  if (storage_) {
    latest_ =
        find_in(storage_,
                snapshot && !is_suspect ? std::optional(snapshot->whole.header.save) : std::nullopt,
                rollback);
  }
  if (latest_ && is_suspect) {
    ProcessState().log(LogLevel::warning, strformat("the job has failed twice from the snapshot of "
                                                    "step {}, and goes back to its last checkpoint",
                                                    describe(*snapshot).step));
  }
  if (latest_) snapshot.reset();
}

void Run::find_start(const CheckpointOptions& options) {
  Rollback rollback = Rollback::of_this_attempt();
  find_own_start(rollback);
  const auto has_lost_track = [&] { return rollback.has_lost_track() ? "yes" : ""; };
  if (!latest_ && !latest_snapshot_ &&
      !together("Checkpoints (rollback)", true, has_lost_track).empty()) {
    ProcessState().log(LogLevel::warning,
                       "nothing is left that a finite loss has shown to be sound, so the "
                       "job goes back only to before its loss stopped being finite");
    rollback.relax();
    find_own_start(rollback);
  }
  snapshots_->keep_only(latest_snapshot_);
  if (!latest_ && !latest_snapshot_ && options.start_from) {
    const std::shared_ptr<const Storage> start = storage::open(*options.start_from);
    Rollback none;
    latest_ = find_in(start, std::nullopt, none);
    if (!latest_)
      throw ConfigError(strformat("start_from: there is no checkpoint in {}", start->locate()));
  }
  if (latest_) starting_step_ = latest_->found.manifest.self.key.step;
  if (latest_snapshot_) starting_step_ = describe(*latest_snapshot_).step;
}

std::optional<Checkpoint> Run::latest() {
  notice_commit();
  if (latest_snapshot_) return describe(*latest_snapshot_);
  if (latest_ && !described_latest_) described_latest_ = latest_->describe(Fetch::user_files);
  return described_latest_;
}

void Run::track(const std::string& name, std::optional<bool> replicated) {
  if (!is_utf8(name)) throw ConfigError("the name of what is tracked must be UTF-8");
  if (tracked_.emplace(name, replicated).second) return;
  throw ConfigError(
      strformat("something is already tracked as \"{}\"; give each its own name", name));
}

std::unique_ptr<Resumption> Run::begin_resume(std::optional<std::int64_t> step) {
  if (save_ && save_->is_in_block()) throw Error("resume was called inside a save");
  const ProcessState state;
  const Clock::time_point began = Clock::now();
  const SlowWork slow("resume");
  if (save_) save_->await_end(kNoDeadline);
  snapshots_->await_copies();
  notice_commit();
  if (!step && !latest_ && !latest_snapshot_) {
    state.log(state.attempt() > 0 ? LogLevel::warning : LogLevel::info,
              strformat("no {}; starting from the beginning",
                        storage_ ? "checkpoint in " + storage_->locate() : "snapshot"));
    return nullptr;
  }
  is_resuming_ = true;
  const bool was_named = step.has_value();
  std::optional<Source> source;
  if (!latest_snapshot_ || (step && *step != describe(*latest_snapshot_).step))
    source = find_in_storage(step);
  StateReader reader(
      source ? state_in(source->storage, source->found) : snapshots_->open(*latest_snapshot_),
      tracked_, state.topology(), state.rank());
  data::LiveLoaders::of_process().forget_tracked();
  const Checkpoint checkpoint =
      source ? source->describe(Fetch::user_files) : describe(*latest_snapshot_);
  return std::make_unique<Resumption>(
      Resumption{source, checkpoint, std::move(reader), was_named, began});
}

Source Run::find_in_storage(std::optional<std::int64_t> step) const {
  if (!step && latest_is_checked_) return *latest_;
  if (!latest_ && !storage_)
    throw ConfigError(strformat("there is no snapshot of step {}, and no directory", *step));
  return find_step(latest_ ? latest_->storage : storage_,
                   step ? *step : latest_->found.manifest.self.key.step);
}

void Run::finish_resume(Resumption& resumption) {
  const ProcessState state;
  const std::optional<Source>& source = resumption.source;
  const std::int64_t step = resumption.checkpoint.step;
  data::LiveLoaders::of_process().restore(resumption.state.loaders());
  for (const std::string& name : resumption.state.untracked()) {
    state.log(LogLevel::warning, strformat("\"{}\" is not tracked, so it is not restored", name));
  }
  const bool is_from_peer = resumption.checkpoint.source == Checkpoint::Source::peer;
  state.log(
      LogLevel::info,
      strformat("resuming from {}, which took {:.2f} s{}", resumption.checkpoint.location,
                Seconds(Clock::now() - resumption.began + std::exchange(time_finding_, {})).count(),
                resumption.state.resized()
                    ? "; the job's shape changed, so any seeded generators start afresh"
                    : ""),
      /*main_process_only=*/!(is_from_peer && state.is_local_main_process()));
  const bool is_own = !source || source->storage == storage_;
  if (directory_ && source && is_own) {
    // A script that names a step will ask for it again, and tensors that stay behind exist only
    // there.
    directory_->resume_from(source->found,
                            resumption.was_named || resumption.state.leaves_tensors());
    heartbeat::send_saved(step);
  }
  if (is_own) snapshots_->note_resumed(step, !source);
  if (is_own && resumption.state.resized()) must_prove_resizing_ = false;
  has_resumed_ = true;
  resumed_own_ = is_own;
  is_resuming_ = false;
  starting_step_ = step;
  losses_at_parent_ = reported_losses().count;
  if (is_own) heartbeat::send_resumed(step);
  heartbeat::send_heartbeat();
}

Path Run::begin_save(std::int64_t step, bool pin, bool is_failing) {
  check_step(step);
  if (!storage_) throw ConfigError("save needs a directory; without one, there are only snapshots");
  save_began_ = Clock::now();
  flush_save();
  heartbeat::send_saving(step);
  try {
    // Once all are here, none is still writing into a failed save that `prepare` will remove.
    together(Save::title(step) + " (start)", true, [&] {
      check_may_save(step, is_failing, false);
      QueuedWork::await_all();
      snapshots_->await_copies();
      return "";
    });
    const Config place =
        Config::parse(together(Save::title(step) + " (prepare)", directory_ != nullptr, [&] {
          snapshots_->begin_save();
          return Config{{"run", directory_->prepare(step).run}, {"id", random_name()}}.dump();
        }));
    number_ = place.get<std::int64_t>("run");
    save_ = std::make_unique<Save>(*storage_, directory_.get(),
                                   SaveId{{number_, step}, place.get<std::string>("id")}, pin,
                                   losses_at_parent_);
    has_snapshot_after_save_ = false;
    step_of_save_ = step;
    data::LiveLoaders::of_process().forget_tracked();
    return save_->open_block();
  } catch (...) {
    fail_save(current_error_message());
    throw;
  }
}

void Run::check_may_save(std::int64_t step, bool is_failing, bool is_snapshot) const {
  if (!starting_step_) return;
  if (is_resuming_ && !is_failing && step <= *starting_step_) {
    throw Error(
        strformat("cannot save step {}: resume failed, and a restart would take this save over the "
                  "checkpoint of step {}. To start afresh, use another directory",
                  step, *starting_step_));
  }
  // A job that began at another's checkpoint may be counting from 0.
  const bool counts_afresh =
      has_resumed_ && !is_resuming_ && !resumed_own_ && step > 0 && step < *starting_step_;
  if (is_failing && step <= *starting_step_ && !counts_afresh) {
    throw Error(
        strformat("cannot save step {} while an exception is being handled: this run has not "
                  "got past the checkpoint of step {}, and may not even have loaded it",
                  step, *starting_step_));
  }
  // For a checkpoint, the directory sees to this.
  if (has_resumed_ && resumed_own_ && step < *starting_step_ && (is_snapshot || latest_snapshot_)) {
    throw ConfigError(
        strformat("cannot save step {}: this run resumed from step {}. To go back, call "
                  "resume(step); to count afresh, use another directory with start_from",
                  step, *starting_step_));
  }
  if (has_resumed_ || !ProcessState().is_main_process()) return;
  log_warning(
      "this run did not resume from {}. That checkpoint stays, but a restart will resume "
      "from this run's saves",
      latest_snapshot_ ? latest_snapshot_->location() : latest_->describe_in_place().location);
}

void Run::commit_after(std::shared_future<void> write) {
  if (!save_ || !save_->is_in_block()) throw Error("commit_after must be called inside a save");
  save_->commit_after(std::move(write));
}

Checkpoint Run::finish_save(RankState state) try {
  const Checkpoint saved = Source{storage_, save_->place()}.describe_in_place();
  losses_at_parent_ = reported_losses().count;
  state.loaders = data::LiveLoaders::of_process().save();
  if (save_->finish(std::move(state), tracked_)) {
    end_save();
    if (must_prove_resizing_) require_resizable(state_in(latest_->storage, latest_->found));
  }
  heartbeat::send_time_saving(Clock::now() - save_began_);
  return saved;
} catch (...) {
  fail_save(current_error_message());
  throw;
}

void Run::fail_save(std::string_view error) {
  if (save_) save_->fail(error);
  save_.reset();
  step_of_save_.reset();
  snapshots_->end_save(std::nullopt);
  // A rank that dies of the error is blamed for that, and not for a save that it did not finish.
  heartbeat::send_saving(std::nullopt);
}

bool Run::begin_snapshot(std::int64_t step, bool force, bool is_failing) {
  check_step(step);
  if (save_ && save_->is_in_block()) throw Error("snapshot was called inside a save");
  if (save_ && save_->await_end(Clock::now())) end_turn_of_save();
  if (force && is_failing) {
    throw Error(
        strformat("cannot force a snapshot of step {} while an exception is being handled: the "
                  "step may be half done",
                  step));
  }
  // It would come after that save, and lack its files.
  if (step == step_of_save_ || !snapshots_->is_due(step, force)) return false;
  try {
    check_may_save(step, is_failing, true);
  } catch (...) {
    fail_snapshot(step, current_error_message());
    throw;
  }
  data::LiveLoaders::of_process().forget_tracked();
  return true;
}

void Run::finish_snapshot(std::int64_t step, RankState state) {
  state.loaders = data::LiveLoaders::of_process().save();
  latest_snapshot_ = snapshots_->take({number_, step}, std::move(state), tracked_);
  has_snapshot_after_save_ = true;
  starting_step_.reset();
  if (must_prove_resizing_) require_resizable(snapshots_->open_last());
}

// Now, and not when the first machine is lost.
void Run::require_resizable(std::unique_ptr<SavedState> state) {
  together("Checkpoints (sizes)", true, [&] {
    const ProcessState process;
    StateReader(std::move(state), tracked_, process.topology(), process.rank()).require_resizable();
    return "";
  });
  must_prove_resizing_ = false;
}

void Run::flush() {
  flush_save();
  snapshots_->flush();
}

void Run::flush_save() {
  if (!save_) return;
  if (save_->is_in_block()) throw Error("a save was begun inside another, or flushed there");
  const auto poll = [&] {
    if (!save_->await_end(Clock::now() + 50ms)) return "busy";
    try {
      save_->throw_if_failed();
    } catch (const FailedElsewhere&) {
      return "";  // that rank fails this call, so that the error names it
    }
    return "";
  };
  try {
    // Receipts cannot tell of a rank that has died, but a collective can.
    while (!together(Save::title(save_->step()) + " (flush)", true, poll).empty()) continue;
    save_->throw_if_failed();
  } catch (...) {
    fail_save(current_error_message());
    throw;
  }
  end_save();
}

void Run::notice_commit() {
  const Found* saved = save_ ? save_->committed() : nullptr;
  if (saved == nullptr || (latest_ && latest_->found.manifest.self == saved->manifest.self)) return;
  latest_ = {storage_, *saved};
  latest_is_checked_ = false;
  if (!has_snapshot_after_save_) latest_snapshot_.reset();
  described_latest_.reset();
  starting_step_.reset();
}

void Run::end_save() {
  notice_commit();
  end_turn_of_save();
  save_.reset();
}

/// Lets the vaults write again.
void Run::end_turn_of_save() {
  snapshots_->end_save(save_->committed() != nullptr ? std::optional(save_->step()) : std::nullopt);
}

void Run::close(Seconds patience) {
  if (::getpid() != process_) {
    // A forked child has these objects, but neither their threads nor the right to end them.
    std::ignore = save_.release();
    std::ignore = snapshots_.release();
    std::ignore = directory_.release();
    return;
  }
  if (save_ && !save_->is_in_block() && !save_->await_end(deadline_after(patience)) &&
      !save_->waits_for_own_writes()) {
    save_->await_end(deadline_after(ProcessState().timeout()));
  }
  if (save_ && save_->committed() != nullptr) end_turn_of_save();
  save_.reset();
  if (snapshots_) snapshots_->close();
  directory_.reset();
}

}  // namespace rankwise::checkpoint
