#include "checkpoint/save/save.h"

#include <algorithm>

#include "base/log.h"
#include "checkpoint/directory/removal.h"
#include "checkpoint/files/user_files.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/rollback.h"
#include "checkpoint/state/replicas.h"
#include "checkpoint/state/state_writer.h"
#include "rankwise/process_state.h"
#include "state/heartbeat.h"
#include "state/losses.h"
#include "store/quiet_thread.h"

namespace rankwise::checkpoint {

using namespace std::chrono_literals;

Save::Save(Storage& storage, Directory* directory, SaveId id, bool pin, std::uint64_t losses_before)
    : storage_(storage),
      directory_(directory),
      manifest_{.self = std::move(id),
                .world_size = ProcessState().world_size(),
                .topology = ProcessState().topology().to_string(),
                .pinned = pin,
                .origin = origin_of_this_process()},
      losses_before_(losses_before) {}

std::string Save::title(std::int64_t step) { return strformat("the save of step {}", step); }

Path Save::open_block() {
  block_.emplace(title(step()) + " (write)", SlowWork::Patience::while_bytes_move);
  const std::string folder = manifest_.self.key.folder();
  if (!storage_.folder()) {
    return scratch_.emplace(strformat("{}-{}", manifest_.self.id, ProcessState().node_rank()))
        .path();
  }
  await_shared(storage_, folder, kOwnFolder);
  return storage_.locate(folder);
}

void Save::fail(std::string_view error) {
  if (block_) block_->fail(error);
  block_.reset();
}

bool Save::finish(RankState state, const TrackedNames& names) {
  if (!store_state(state, names)) {
    CollectiveMeeting meeting(title(step()));
    commit(meeting);
    return true;
  }
  waits_for_own_writes_ = true;
  background_ = store::start_quiet_thread([this](const std::stop_token& stop) {
    try {
      commit_in_background(stop);
    } catch (...) {
      log_error("{} does not count: {}", title(step()), current_error_message());
      promise_.set_exception(std::current_exception());
    }
    scratch_.reset();
  });
  return false;
}

bool Save::await_end(Deadline deadline) const {
  while (result_.wait_for(0s) != std::future_status::ready) {
    if (Clock::now() >= deadline) return false;
    sleep_until(std::min(deadline, Clock::now() + 5ms));
  }
  return true;
}

/// Returns whether any rank waits for a write in the background.
bool Save::store_state(RankState& state, const TrackedNames& names) {
  const ProcessState process;
  RankRecord record;
  const std::vector<std::string> texts =
      gather_together(title(step()) + " (write)", process.is_main_process(), [&] {
        block_.reset();
        record = describe_state(state, names, process.rank());
        if (process.world_size() > 1) {
          add_digests(record, [&](const std::string& name, std::size_t index) {
            return checksum_of(state.tracked.at(name).source(index).bytes);
          });
        }
        Config::Map not_finite, with_tensors;
        const Losses losses = reported_losses();
        for (const auto& [name, last_finite] : losses.not_finite) {
          not_finite[name] = last_finite <= losses_before_;
        }
        for (const auto& [name, object] : record.tracked)
          with_tensors[name] = !object.tensors.empty();
        return Config{
            {"objects", summarise(record, names, process.rank())},
            {"not_finite", not_finite},
            {"sound", losses.last_sound_step ? Config(*losses.last_sound_step) : Config()},
            {"with_tensors", with_tensors},
            {"waits", !writes_.empty()}}
            .dump();
      });
  Verdicts verdicts;
  const Config shared =
      Config::parse(together(title(step()) + " (replicas)", process.is_main_process(), [&] {
        std::vector<Config> objects;
        bool any_waits = false;
        for (const std::string& text : texts) {
          const Config summary = Config::parse(text);
          objects.push_back(summary["objects"]);
          any_waits = any_waits || summary.get<bool>("waits");
          learn_from(summary);
        }
        verdicts = compare_replicas(objects, process.topology());
        return Config{{"objects", verdicts.shared}, {"waits", any_waits}}.dump();
      }));
  const std::string own =
      deal_together(title(step()) + " (holders)", [&] { return texts_of(verdicts.by_rank); });
  together(title(step()) + " (tracked state)", true, [&] {
    choose_holders(record, names, shared["objects"], Config::parse(own), process.rank());
    own_files_ = write_state(storage_, manifest_.self.key.folder(), process.rank(),
                             std::move(record), state);
    return "";
  });
  return shared.get<bool>("waits");
}

void Save::learn_from(const Config& summary) {
  for (const auto& [name, at_once] : summary["not_finite"].map()) {
    manifest_.not_finite.insert(name);
    if (at_once.as<bool>()) sudden_losses_.insert(name);
  }
  if (!summary["sound"].is_null()) {
    const auto step = summary.get<std::int64_t>("sound");
    manifest_.last_sound_step = std::min(step, manifest_.last_sound_step.value_or(step));
  }
  for (const auto& [name, has_tensors] : summary["with_tensors"].map()) {
    if (has_tensors.as<bool>()) manifest_.with_tensors.insert(name);
  }
}

void Save::commit(Meeting& meeting) {
  const std::string folder = manifest_.self.key.folder();
  const auto seal = [&] {
    Contents contents = seal_user_files();
    merge_into(contents, own_files_);
    return to_config(contents).dump();
  };
  const auto decide = [&](const std::vector<std::string>& parts) {
    for (const std::string& part : parts)
      merge_into(manifest_.contents, contents_from(Config::parse(part)));
    // The node whose share a file was may have listed the folder before NFS showed that file.
    complete_checksums(storage_, folder, manifest_.contents);
    directory_->commit(manifest_, sudden_losses_);
    return outline_of({folder, manifest_});
  };
  Found found = found_from(Config::parse(meeting.round("commit", seal, decide)));
  found.manifest.contents = manifest_.contents;  // which only rank 0 has
  heartbeat::send_saving(std::nullopt);
  heartbeat::send_saved(step());
  is_committed_ = true;
  promise_.set_value(std::move(found));
}

Contents Save::seal_user_files() {
  const ProcessState process;
  if (!process.is_local_main_process() && !process.is_main_process()) return {};
  const std::string folder = manifest_.self.key.folder();
  Contents contents = list_user_files(scratch_ ? scratch_->path() : Path(storage_.locate(folder)));
  if (scratch_) {
    upload_user_files(scratch_->path(), storage_, folder, contents);
  } else {
    sync_user_files(storage_, folder, contents, process.node_rank(), process.num_nodes());
  }
  return contents;
}

void Save::commit_in_background(const std::stop_token& stop) {
  ReceiptMeeting meeting(storage_, receipts_folder(manifest_.self.key), stop);
  const auto await_writes = [&] {
    for (const std::shared_future<void>& write : writes_) {
      meeting.wait_until([&] { return write.wait_for(0s) != std::future_status::timeout; });
      write.get();
    }
    waits_for_own_writes_ = false;
    return "";
  };
  meeting.round("written", await_writes, [](const auto&) { return ""; });
  commit(meeting);
}

}  // namespace rankwise::checkpoint
