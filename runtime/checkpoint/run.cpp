#include "checkpoint/run.h"

#include <algorithm>
#include <functional>

#include "base/log.h"
#include "base/wait.h"
#include "checkpoint/manifest.h"
#include "protocol/heartbeat.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

// A collective in which the chosen ranks first do `work`. Its result or its error reaches all.
std::string together(const std::string& call, bool chosen,
                     const std::function<std::string()>& work) {
  if (!chosen) return await_slow_work(call);
  SlowWork slow(call);
  std::string result;
  try {
    result = work();
  } catch (...) {
    slow.fail(current_error_message());
    throw;
  }
  return slow.finish(result);
}

// A network file system may show rank 0's new folder a moment late.
void await_shared(const Path& folder) {
  const Deadline deadline = deadline_after(std::min<Seconds>(ProcessState().timeout(), 10s));
  while (!size_of_file(folder)) {
    if (Clock::now() >= deadline) {
      throw ConfigError(
          strformat("rank 0 made {}, but node {} does not see it: checkpoints need "
                    "storage that all nodes share",
                    folder.native(), ProcessState().node_rank()));
    }
    sleep_until(Clock::now() + 100ms);
    list_folder(folder.parent_path());  // makes NFS forget that the name was missing
  }
}

Config to_config(const Found& found) {
  return {{"run", found.key.run},
          {"step", found.key.step},
          {"world_size", found.world_size},
          {"topology", found.topology}};
}

Found found_from(const Config& config) {
  return {{config.get<std::int64_t>("run"), config.get<std::int64_t>("step")},
          config.get<int>("world_size"),
          config.get<std::string>("topology")};
}

}  // namespace

Checkpoint describe(const Directory& directory, const Found& found) {
  return {directory.folder(found.key), found.key.run, found.key.step, found.world_size};
}

Run::Run(const Path& directory, std::optional<int> keep) : directory_(directory), keep_(keep) {
  if (keep && *keep < 1) throw ConfigError(strformat("keep must be at least 1, got {}", *keep));
  const ProcessState state;
  const Config claim = Config::parse(together("Checkpoints", state.is_main_process(), [&] {
    fence_.check();
    fence_.raise();
    Config result{{"run", directory_.claim_run()}};
    if (const auto found = directory_.latest()) result.set("latest", to_config(*found));
    return result.dump();
  }));
  number_ = claim.get<std::int64_t>("run");
  if (claim.contains("latest")) latest_ = found_from(claim["latest"]);
  ignores_latest_ = latest_.has_value();
  together("Checkpoints (storage check)", true, [&] {
    await_shared(directory_.folder(number_));
    return "";
  });
}

std::optional<Checkpoint> Run::latest() const {
  return latest_ ? std::optional(describe(directory_, *latest_)) : std::nullopt;
}

void Run::add_tracked_name(const std::string& name) {
  if (tracked_names_.insert(name).second) return;
  throw ConfigError(
      strformat("something is already tracked as \"{}\"; give each its own name", name));
}

std::optional<Resumption> Run::resume() {
  if (!latest_) return std::nullopt;
  const ProcessState state;
  Resumption result{.checkpoint = describe(directory_, *latest_),
                    .resized = latest_->topology != state.topology().to_string()};
  const std::string& folder = result.checkpoint.path.native();
  const Config json = read_json(rank_state_path(folder, result.resized ? 0 : state.rank()));
  result.state = {json["generators"], json["tracked"].map()};
  for (const std::string& name : tracked_names_) {
    if (result.state.tracked.contains(name)) continue;
    throw ConfigError(
        strformat("{} holds no state for \"{}\"; to start that afresh, track it after "
                  "resuming",
                  folder, name));
  }
  for (const auto& [name, saved] : result.state.tracked) {
    if (tracked_names_.contains(name)) continue;
    state.log(LogLevel::warning, strformat("\"{}\" is not tracked, so it is not restored", name));
  }
  state.log(
      LogLevel::info,
      strformat("resuming from {}{}", folder,
                result.resized ? "; the job's shape changed, so any seeded generators start afresh"
                               : ""));
  ignores_latest_ = false;
  protocol::send_heartbeat();
  return result;
}

Path Run::begin_save(std::int64_t step) {
  if (step < 0) throw ConfigError(strformat("a step must not be negative, got {}", step));
  if (writing_) throw Error("a save was begun inside another");
  const ProcessState state;
  step_ = step;
  // Once all are here, none is still writing into a failed save that `prepare` will remove.
  await_slow_work(phase("start"));
  number_ = std::stoll(together(phase("prepare"), state.is_main_process(),
                                [&] { return std::to_string(prepare(step)); }));
  Path folder = directory_.folder({number_, step});
  writing_.emplace(phase("write"));
  try {
    await_shared(folder / kOwnFolder);
  } catch (...) {
    fail_save(current_error_message());
    throw;
  }
  return folder;
}

Checkpoint Run::finish_save(const RankState& rank_state) {
  const ProcessState state;
  const Found saved{{number_, step_}, state.world_size(), state.topology().to_string()};
  const Path folder = directory_.folder(saved.key);
  together(phase("write"), true, [&] {
    writing_.reset();
    write_json(rank_state_path(folder, state.rank()),
               {{"generators", rank_state.generators}, {"tracked", rank_state.tracked}});
    return "";
  });
  // Unwritten pages belong to a node, so one rank of each syncs for all.
  FileSizes files;
  together(phase("sync"), state.is_local_main_process() || state.is_main_process(), [&] {
    files = sync_tree(folder);
    return "";
  });
  together(phase("commit"), state.is_main_process(), [&] {
    commit(saved, state.num_nodes() == 1 ? files : sync_tree(folder));
    return "";
  });
  latest_ = saved;
  return describe(directory_, saved);
}

void Run::fail_save(std::string_view error) {
  if (writing_) writing_->fail(error);
  writing_.reset();
}

std::int64_t Run::prepare(std::int64_t step) {
  fence_.check();
  if (std::exchange(ignores_latest_, false) && latest_) {
    log_warning("this run did not resume from {}, and its saves will replace that checkpoint",
                directory_.folder(latest_->key).native());
  }
  // Saving a step again, or an earlier one, must neither overwrite a save nor sort before it.
  if (latest_ && latest_->key >= Key{number_, step}) {
    if (!directory_.claim_run_after(number_)) {
      throw Error(strformat("cannot save step {} after step {}: a later run has taken over from {}",
                            step, latest_->key.step, directory_.folder(number_).native()));
    }
    ++number_;
  }
  directory_.prepare({number_, step});
  return number_;
}

void Run::commit(const Found& saved, const FileSizes& files) {
  const Path folder = directory_.folder(saved.key);
  for (int rank = 0; rank < saved.world_size; ++rank) {
    if (files.contains(rank_state_path("", rank))) continue;
    throw ConfigError(
        strformat("rank 0 does not see the state of rank {} in {}: checkpoints need "
                  "storage that all nodes share",
                  rank, folder.native()));
  }
  write_manifest(folder, {saved.world_size, saved.topology, files});
  // Even if the ranks never hear of it, a retry must not take this one for a failed save.
  latest_ = saved;
  try {
    directory_.prune(saved.key, keep_);
  } catch (const std::exception& error) {
    log_warning("{} is saved, but an older checkpoint stays: {}", folder.native(), error.what());
  }
}

std::string Run::phase(std::string_view name) const {
  return strformat("the save of step {} ({})", step_, name);
}

}  // namespace rankwise::checkpoint
