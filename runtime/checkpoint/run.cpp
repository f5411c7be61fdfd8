#include "checkpoint/run.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/system.h"
#include "checkpoint/directory/volume.h"
#include "checkpoint/format/tagged_json.h"
#include "data/live_loaders.h"
#include "state/heartbeat.h"
#include "state/losses.h"
#include "state/queued_work.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProbes = "_rankwise/probes";

}  // namespace

Run::Run(const std::string& directory, const CheckpointOptions& options) : process_(::getpid()) {
  if (options.keep && *options.keep < 1) {
    throw ConfigError(strformat("keep must be at least 1, got {}", *options.keep));
  }
  together("Checkpoints", true, [&] {
    storage_ = storage::open(directory);
    if (const auto folder = storage_->folder(); folder && !options.ephemeral)
      require_lasting(*folder);
    if (ProcessState().is_main_process())
      directory_ = std::make_unique<Directory>(*storage_, options.keep);
    return "";
  });
  check_storage_is_shared();
  find_start(options);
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

void Run::find_start(const CheckpointOptions& options) {
  std::unique_ptr<Catalog> catalog;
  const auto find_in = [&](const std::shared_ptr<const Storage>& storage) {
    together("Checkpoints (list)", directory_ != nullptr, [&] {
      catalog = std::make_unique<Catalog>(*storage, Ownership::directory_id(*storage));
      return "";
    });
    return find_latest_together(storage, catalog.get());
  };
  latest_ = find_in(storage_);
  number_ = std::stoll(together("Checkpoints (number)", directory_ != nullptr, [&] {
    directory_->begin_run_after(*catalog);
    return std::to_string(directory_->run());
  }));
  if (!latest_ && options.start_from) {
    const std::shared_ptr<const Storage> start = storage::open(*options.start_from);
    latest_ = find_in(start);
    if (!latest_)
      throw ConfigError(strformat("start_from: there is no checkpoint in {}", start->locate()));
  }
  if (latest_) starting_step_ = latest_->found.manifest.self.key.step;
}

std::optional<Checkpoint> Run::latest() {
  notice_commit();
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
  const SlowWork slow("resume");
  if (save_) save_->await_end(kNoDeadline);
  notice_commit();
  if (!step && !latest_) {
    state.log(state.attempt() > 0 ? LogLevel::warning : LogLevel::info,
              strformat("no checkpoint in {}; starting from the beginning", storage_->locate()));
    return nullptr;
  }
  is_resuming_ = true;
  const bool was_named = step.has_value();
  if (!step && !latest_is_checked_) step = latest_->found.manifest.self.key.step;
  const Source source = step ? find_step(latest_ ? latest_->storage : storage_, *step) : *latest_;
  StateReader reader(source.storage, source.found, tracked_, state.topology(), state.rank());
  data::LiveLoaders::of_process().forget_tracked();
  return std::make_unique<Resumption>(
      Resumption{source, source.describe(Fetch::user_files), std::move(reader), was_named});
}

void Run::finish_resume(Resumption& resumption) {
  const ProcessState state;
  const Found& found = resumption.source.found;
  data::LiveLoaders::of_process().restore(resumption.state.loaders());
  for (const std::string& name : resumption.state.untracked()) {
    state.log(LogLevel::warning, strformat("\"{}\" is not tracked, so it is not restored", name));
  }
  state.log(LogLevel::info,
            strformat("resuming from {}{}", resumption.checkpoint.location,
                      resumption.state.resized()
                          ? "; the job's shape changed, so any seeded generators start afresh"
                          : ""));
  if (directory_ && resumption.source.storage == storage_) {
    // A script that names a step will ask for it again, and tensors that stay behind exist only
    // there.
    directory_->resume_from(found, resumption.was_named || resumption.state.leaves_tensors());
  }
  has_resumed_ = true;
  is_resuming_ = false;
  starting_step_ = found.manifest.self.key.step;
  losses_at_parent_ = reported_losses().count;
  heartbeat::send_heartbeat();
}

Path Run::begin_save(std::int64_t step, bool pin, bool is_failing) {
  if (step < 0) throw ConfigError(strformat("a step must not be negative, got {}", step));
  flush();
  heartbeat::send_saving(step);
  try {
    // Once all are here, none is still writing into a failed save that `prepare` will remove.
    together(Save::title(step) + " (start)", true, [&] {
      check_may_save(step, is_failing);
      QueuedWork::await_all();
      return "";
    });
    const Config place =
        Config::parse(together(Save::title(step) + " (prepare)", directory_ != nullptr, [&] {
          return Config{{"run", directory_->prepare(step).run}, {"id", random_name()}}.dump();
        }));
    number_ = place.get<std::int64_t>("run");
    save_ = std::make_unique<Save>(*storage_, directory_.get(),
                                   SaveId{{number_, step}, place.get<std::string>("id")}, pin,
                                   losses_at_parent_);
    data::LiveLoaders::of_process().forget_tracked();
    return save_->open_block();
  } catch (...) {
    fail_save(current_error_message());
    throw;
  }
}

void Run::check_may_save(std::int64_t step, bool is_failing) const {
  if (!starting_step_) return;
  if (is_resuming_ && !is_failing && step <= *starting_step_) {
    throw Error(
        strformat("cannot save step {}: resume failed, and a restart would take this save over the "
                  "checkpoint of step {}. To start afresh, use another directory",
                  step, *starting_step_));
  }
  // A job that began at another's checkpoint may be counting from 0.
  const bool counts_afresh = has_resumed_ && !is_resuming_ && latest_->storage != storage_ &&
                             step > 0 && step < *starting_step_;
  if (is_failing && step <= *starting_step_ && !counts_afresh) {
    throw Error(
        strformat("cannot save step {} while an exception is being handled: this run has not "
                  "got past the checkpoint of step {}, and may not even have loaded it",
                  step, *starting_step_));
  }
  if (has_resumed_ || !directory_) return;
  log_warning(
      "this run did not resume from {}. That checkpoint stays, but a restart will resume "
      "from this run's saves",
      latest_->describe_in_place().location);
}

void Run::commit_after(std::shared_future<void> write) {
  if (!save_ || !save_->is_in_block()) throw Error("commit_after must be called inside a save");
  save_->commit_after(std::move(write));
}

Checkpoint Run::finish_save(RankState state) try {
  const Checkpoint saved = Source{storage_, save_->place()}.describe_in_place();
  losses_at_parent_ = reported_losses().count;
  state.loaders = data::LiveLoaders::of_process().save();
  if (save_->finish(std::move(state), tracked_)) end_save();
  return saved;
} catch (...) {
  fail_save(current_error_message());
  throw;
}

void Run::fail_save(std::string_view error) {
  if (save_) save_->fail(error);
  save_.reset();
  // A rank that dies of the error is blamed for that, and not for a save that it did not finish.
  heartbeat::send_saving(std::nullopt);
}

void Run::flush() {
  if (!save_) return;
  if (save_->is_in_block()) throw Error("a save was begun inside another, or flushed there");
  const auto poll = [&] {
    if (!save_->await_end(Clock::now() + 50ms)) return "busy";
    save_->throw_if_failed();
    return "";
  };
  try {
    // Receipts cannot tell of a rank that has died, but a collective can.
    while (!together(Save::title(save_->step()) + " (flush)", true, poll).empty()) continue;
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
  described_latest_.reset();
  starting_step_.reset();
}

void Run::end_save() {
  notice_commit();
  save_.reset();
}

void Run::close(Seconds patience) {
  if (::getpid() != process_) {
    // A forked child has these objects, but neither their threads nor the right to end them.
    std::ignore = save_.release();
    std::ignore = directory_.release();
    return;
  }
  if (save_ && !save_->is_in_block() && !save_->await_end(deadline_after(patience)) &&
      !save_->waits_for_own_writes()) {
    save_->await_end(deadline_after(ProcessState().timeout()));
  }
  save_.reset();
  directory_.reset();
}

}  // namespace rankwise::checkpoint
