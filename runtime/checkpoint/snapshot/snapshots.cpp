#include "checkpoint/snapshot/snapshots.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "base/log.h"
#include "base/system.h"
#include "checkpoint/save/together.h"
#include "checkpoint/snapshot/finding.h"
#include "state/core.h"
#include "state/heartbeat.h"
#include "state/losses.h"
#include "state/queued_work.h"
#include "state/slow_work.h"
#include "state/stop.h"

namespace rankwise::checkpoint {
namespace {

constexpr double kRetryWriteSeconds = 30;

std::string title(std::int64_t step) { return strformat("the snapshot of step {}", step); }

std::string pick(std::string_view call, std::string_view value) {
  Core& core = Core::get();
  return core.link.pick(core.call(call, value));
}

bool on_any_rank(std::string_view call, bool holds) {
  return !pick(call, holds ? "yes" : "").empty();
}

/// By directory, the one object of this process that its vault serves.
class Users {
 public:
  static Users& of_process() {
    static auto* const users = new Users;
    return *users;
  }
  const Snapshots* of(const std::string& directory) {
    const std::lock_guard lock(mutex_);
    return users_[directory];
  }
  void set(const std::string& directory, const Snapshots* user) {
    const std::lock_guard lock(mutex_);
    users_[directory] = user;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, const Snapshots*> users_;
};

/// It is found out in a destructor, or as Python ends, where nothing can be thrown.
void fail_at_exit() {
  const auto fail = [](int status, void*) {
    if (status != 0) return;
    std::fflush(nullptr);
    ::_exit(1);
  };
  ::on_exit(fail, nullptr);
}

}  // namespace

Snapshots::Snapshots(std::string location, Directory* directory, const CheckpointOptions& options)
    : settings_{.directory = std::move(location), .keep = options.keep},
      directory_(directory),
      options_(options) {
  if (directory != nullptr) settings_.claimant = to_config(directory->claimant()).dump();
  if (!settings_.directory.empty()) return;
  if (Users::of_process().of("") != nullptr) {
    throw ConfigError(
        "a process can have only one Checkpoints with no directory; track everything in that one");
  }
  Users::of_process().set("", this);
}

Snapshots::~Snapshots() { leave(); }

bool Snapshots::is_superseded() const {
  return session_ && Users::of_process().of(settings_.directory) != this;
}

void Snapshots::leave() {
  if (Users::of_process().of(settings_.directory) == this)
    Users::of_process().set(settings_.directory, nullptr);
}

void Snapshots::start_session() {
  Users::of_process().set(settings_.directory, this);
  capture_.emplace(session_.emplace(settings_, options_.peer_copy));
}

std::optional<Snapshot> Snapshots::find(Rollback& rollback) {
  if (!session_ && !VaultSession::any_exists(settings_.directory)) return std::nullopt;
  if (!session_) start_session();
  Holdings holdings = find_holdings(*session_, rollback);
  last_id_ = {holdings.next_generation, 0};
  status_.stored = std::move(holdings.stored);
  if (directory_ != nullptr) vault::announce(session_->vaults(), status_.stored);  // for new vaults
  return holdings.newest;
}

void Snapshots::keep_only(const std::optional<Snapshot>& snapshot) {
  if (session_) checkpoint::keep_only(*session_, snapshot);
  if (snapshot) whole_ = snapshot->whole.header;
  if (session_ && !snapshot) session_->release_former(last_id_.generation);
}

std::unique_ptr<SavedState> Snapshots::open(const Snapshot& snapshot) {
  return state_in(*session_, snapshot);
}

void Snapshots::note_resumed(std::int64_t step, bool is_from_snapshot) {
  last_step_ = step;
  shares_line_ = is_from_snapshot;
  if (!is_from_snapshot) status_.stored.step = step;
}

bool Snapshots::is_due(std::int64_t step, bool force) {
  if (is_superseded()) {
    throw ConfigError(
        strformat("another Checkpoints of this process now takes the snapshots of {}; track "
                  "everything in one, or give each its own directory",
                  settings_.directory));
  }
  const bool leads = ProcessState().is_main_process();
  if (leads && shares_line_) tend_storage();
  const std::optional<std::int64_t>& every = options_.snapshot_every;
  const bool is_stopping = stop_is_requested();
  // Former members keep their pods until there is one.
  const bool is_awaited = session_ && !session_->vaults().former.empty() && !unconfirmed_;
  const bool is_forced = force || is_stopping || is_awaited ||
                         (step != last_step_ && reported_losses().total_steps == step);
  const bool is_demanded = is_forced || (every && step / *every != last_step_ / *every);
  // With no agent, a snapshot that is not written is of no use.
  const auto is_paced = [&] {
    return leads && !every && pacer_.is_due(Clock::now()) &&
           (VaultSession::has_agent() || !session_ ||
            (!status_.writing && status_.seconds_since_write >= options_.persist_seconds));
  };
  if (!on_any_rank(strformat("snapshot({})", step), is_demanded || unconfirmed_ || is_paced()))
    return false;

  const bool must = on_any_rank("snapshot (forced)", is_demanded);
  is_stopping_ = must && on_any_rank("snapshot (stop)", is_stopping);
  if (!confirm_last(must) || !(must || on_any_rank("snapshot (pace)", is_paced()))) return false;
  if (on_any_rank("snapshot (loss)", reported_losses().has_gone_bad)) {
    if (leads && !std::exchange(has_told_of_loss_, true))
      log_warning("no snapshot is taken while the reported loss is not finite, as at step {}",
                  step);
    return false;
  }
  if (rolls_back() && !on_any_rank("snapshot (now)", is_forced) &&
      on_any_rank("snapshot (sound)", would_replace_a_sound_one()))
    return false;
  if (!session_) start_session();
  due_at_ = Clock::now();
  return true;
}

// The next takes the place of the one before the last, which a rollback needs until a finite loss
// has been reported after the last.
bool Snapshots::would_replace_a_sound_one() const {
  const Losses losses = reported_losses();
  return whole_ && losses.count > 0 && losses.last_sound_step < whole_->save.key.step;
}

/// Collective. False if it is still on its way.
bool Snapshots::confirm_last(bool waits) {
  if (!unconfirmed_) return true;
  const vault::SnapshotId id = unconfirmed_->id;
  const std::string busy = together(title(unconfirmed_->save.key.step) + " (peers)", true, [&] {
    if (!waits && capture_->is_copying()) return "busy";
    await_copies();
    if (!ProcessState().is_local_main_process()) return "";
    const vault::Status status =
        session_->own().ask(vault::Poll{waits ? std::optional(id) : std::nullopt});
    if (!status.copy_problem.empty())
      throw Error("a snapshot did not reach another node: " + status.copy_problem);
    status_.cpu_seconds = status.cpu_seconds;
    return status.whole == id ? "" : "busy";
  });
  if (!busy.empty()) return false;
  // Without a GPU, the vault takes its cores from the training.
  if (!capture_->uses_a_gpu()) pacer_.add_cost(Seconds(status_.cpu_seconds));
  whole_ = std::exchange(unconfirmed_, std::nullopt);
  session_->release_former(id.generation);
  if (session_->survives_a_machine()) heartbeat::send_safe(whole_->save.key.step);
  if (ProcessState().is_main_process()) tend_storage();
  return true;
}

Snapshot Snapshots::take(Key key, RankState state, const TrackedNames& names) {
  const ProcessState process;
  const Seconds describing = Clock::now() - due_at_;
  // The one that is being written stays, in place of the last.
  const std::optional<vault::SnapshotId> kept = status_.writing ? status_.writing
                                                : whole_        ? std::optional(whole_->id)
                                                                : std::nullopt;
  const Config plan =
      Config::parse(together(title(key.step) + " (plan)", process.is_main_process(), [&] {
        hand_over_line();
        return Config{{"id", random_name()}, {"keep", write_json(kept)}}.dump();
      }));
  std::optional<vault::SnapshotId> keep;
  if (!plan["keep"].is_null()) read_json(plan["keep"], keep);
  if (whole_ && whole_->id != keep) whole_.reset();

  ++last_id_.serial;
  const vault::Header header{last_id_,
                             {key, plan.get<std::string>("id")},
                             process.world_size(),
                             process.topology().to_string(),
                             reported_losses().last_sound_step,
                             origin_of_this_process(),
                             last_step_ == 0};
  // Getting memory is paid once, and so does not set the pace.
  together(title(key.step) + " (start)", true, [&] {
    QueuedWork::await_all();
    capture_->prepare(header, keep, std::move(state), names);
    return "";
  });
  const Clock::time_point began = Clock::now();
  try {
    together(title(key.step) + " (copy)", true, [&] {
      capture_->copy();
      return "";
    });
  } catch (...) {
    capture_->abandon();  // if another rank failed, this one's thread is still copying
    throw;
  }
  pacer_.begin(began);
  pacer_.add_cost(describing + (Clock::now() - began));
  heartbeat::send_time_saving(Clock::now() - due_at_);
  unconfirmed_ = header;
  last_step_ = key.step;
  // A member that leaves must not take the only copy with it.
  if (is_stopping_) confirm_last(true);
  return {.whole = {header, {{own_pod(), {session_->vaults().own}}}}};
}

std::unique_ptr<SavedState> Snapshots::open_last() {
  confirm_last(true);
  return open(describe_for_resizing(*session_, last_id_));
}

void Snapshots::fail(std::int64_t step, std::string_view error) {
  SlowWork(title(step) + " (plan)").fail(error);
}

void Snapshots::await_copies() {
  if (!capture_) return;
  const Clock::time_point began = Clock::now();
  capture_->await();
  pacer_.add_cost(Clock::now() - began);
}

void Snapshots::hand_over_line() {
  if (std::exchange(shares_line_, true) || directory_ == nullptr) return;
  // A save in the background may be changing the directory's.
  status_.stored.line = before_save_ ? line_before_save_ : directory_->line();
  vault::announce(session_->vaults(), status_.stored);
}

void Snapshots::tend_storage() {
  if (directory_ == nullptr || capture_->is_copying()) return;
  status_ = session_->own().ask(vault::Poll());
  if (status_.stored.step) heartbeat::send_saved(*status_.stored.step);
  heartbeat::send_storage_problem(status_.write_problem.empty() && status_.writing &&
                                          status_.seconds_writing >
                                              std::max(options_.persist_seconds, kRetryWriteSeconds)
                                      ? "storage is slow: a write takes longer than persist_seconds"
                                      : status_.write_problem);
  const double pause = status_.write_problem.empty()
                           ? options_.persist_seconds
                           : std::min(std::max(options_.persist_seconds, 1.0), kRetryWriteSeconds);
  if (status_.writing || before_save_ || !session_->vaults().former.empty() || !whole_ ||
      whole_->id <= status_.stored.covers || status_.seconds_since_write < pause)
    return;
  session_->own().ask(vault::Write{status_.writing = whole_->id});
}

void Snapshots::flush() {
  if (!session_ || settings_.directory.empty()) return;
  confirm_last(true);
  together("flush (snapshot)", directory_ != nullptr, [&] {
    if (!shares_line_) return "";
    session_->own().ask(vault::AwaitWrite());
    session_->own().ask(vault::Flush());
    tend_storage();
    return "";
  });
}

void Snapshots::begin_save() {
  before_save_ = last_id_;
  if (session_) {
    const vault::Stored stored = session_->own().ask(vault::AwaitWrite());
    if (shares_line_) directory_->follow(stored.line);
  }
  line_before_save_ = directory_->line();
}

void Snapshots::end_save(std::optional<std::int64_t> step) {
  const std::optional<vault::SnapshotId> covered = std::exchange(before_save_, std::nullopt);
  if (!covered) return;
  if (step) status_.stored = {*covered, step};
  if (!session_ || (!step && !shares_line_)) return;
  shares_line_ = false;
  hand_over_line();
}

void Snapshots::close() {
  try {
    if (session_) capture_->await();
    if (session_ && !is_superseded()) session_->close();
  } catch (const Error& error) {
    log_error("{}", error.what());
    fail_at_exit();
  }
  leave();
  capture_.reset();
  session_.reset();
}

}  // namespace rankwise::checkpoint
