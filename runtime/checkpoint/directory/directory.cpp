#include "checkpoint/directory/directory.h"

#include <algorithm>
#include <limits>

#include "base/json_fields.h"
#include "base/log.h"
#include "checkpoint/directory/removal.h"
#include "storage/local.h"

namespace rankwise::checkpoint {
namespace {

/// Nothing, only empty files, or bytes.
int how_much_users_wrote(const Contents& contents) {
  int level = 0;
  for (const auto& [name, file] : contents.files) {
    if (is_user_file(name)) level = std::max(level, file.size == 0 ? 1 : 2);
  }
  return level;
}

std::int64_t run_after(std::int64_t run, const Storage& storage) {
  if (run < std::numeric_limits<std::int64_t>::max() - 2) return run + 1;
  throw ConfigError(strformat("{} has no run number left", storage.locate()));
}

Storage& as_directory(Storage& storage) {
  const std::vector<std::string> own_files = storage.list(kOwnFolder);
  if (std::ranges::count(own_files, Path(kManifestFile).filename().native()) == 0) return storage;
  throw ConfigError(
      strformat("{} is one checkpoint, and not a directory of them; to train on from "
                "it, give it as start_from",
                storage.locate()));
}

}  // namespace

Directory::Directory(Storage& storage, std::optional<int> keep)
    : storage_(as_directory(storage)), keep_(keep), ownership_(storage) {}

Directory::Directory(Storage& storage, std::optional<int> keep, Claimant claimant)
    : storage_(storage), keep_(keep), ownership_(storage, std::move(claimant)) {}

std::string Directory::line() const {
  Config json{{"run", run_}, {"resumed", parent_is_resumed_}, {"spared", parent_is_spared_}};
  if (last_key_) json.set("last", write_json(SaveId{*last_key_}));
  if (parent_) json.set("parent", to_config(*parent_));
  if (lineage_) json.set("lineage", write_json(*lineage_));
  return json.dump();
}

void Directory::follow(const std::string& line) {
  const Config json = Config::parse(line);
  run_ = std::max(run_, json.get<std::int64_t>("run"));
  parent_is_resumed_ = json.get<bool>("resumed");
  parent_is_spared_ = json.get<bool>("spared");
  if (SaveId last; json.contains("last")) {
    read_json(json["last"], last);
    last_key_ = std::max(last_key_, std::optional(last.key));
  }
  parent_ = json.contains("parent") ? std::optional(found_from(json["parent"])) : std::nullopt;
  lineage_.reset();
  if (json.contains("lineage")) read_json(json["lineage"], lineage_.emplace());
}

void Directory::begin_run_after(const Catalog& catalog) {
  run_ = free_run_from(std::max(ownership_.run(), run_after(catalog.highest_run(), storage_)));
}

void Directory::resume_from(const Found& parent, bool is_spared) {
  parent_ = parent;
  parent_is_resumed_ = true;
  parent_is_spared_ = is_spared;
  lineage_.reset();
}

Key Directory::prepare(std::int64_t step) {
  if (parent_is_resumed_ && step < parent_->manifest.self.key.step) {
    throw ConfigError(
        strformat("cannot save step {}: this run resumed from step {}, and a restart "
                  "would take this save for the later one. To go back, call "
                  "resume(step); to count afresh, use another directory with start_from",
                  step, parent_->manifest.self.key.step));
  }
  hold_run_from(run_);
  tidy(storage_, run_);
  // Saving a step again, or an earlier one, must neither overwrite a save nor rank after it.
  while (last_key_ >= Key{run_, step} || !storage_.list(Key{run_, step}.folder()).empty()) {
    hold_run_from(free_run_from(run_after(run_, storage_)));
  }
  const Key key{run_, step};
  note_save(storage_, key);
  if (const auto root = storage_.folder()) storage::make_folders(*root / key.folder() / kOwnFolder);
  return key;
}

void Directory::commit(Manifest& manifest, const std::set<std::string>& sudden) {
  check_against_parent(manifest);
  if (parent_) {
    const Manifest& parent = parent_->manifest;
    if (parent.format != 1) manifest.parent = parent.self;
    if (!manifest.last_sound_step) manifest.last_sound_step = parent.last_sound_step;
    if (!std::ranges::includes(parent.not_finite, manifest.not_finite)) {
      lineage().spare(parent.self);
      // A loss is computed before the step that it belongs to changes the weights.
      if (parent.parent && !std::ranges::includes(parent.not_finite, sudden))
        lineage().spare(*parent.parent);
    }
  }
  manifest.directory_id = id();
  manifest.older = lineage().newest();
  manifest.pinned = manifest.pinned || !keep_;

  ownership_.check();
  last_key_ = manifest.self.key;
  write_manifest(storage_, manifest);
  // A successor that came in between may have resumed from what this save would prune.
  ownership_.check();
  parent_ = Found{manifest.self.key.folder(), manifest};
  parent_is_resumed_ = false;
  prune_ancestors(manifest);
}

void Directory::hold_run_from(std::int64_t run) {
  ownership_.hold(run);
  run_ = ownership_.run();
}

std::int64_t Directory::free_run_from(std::int64_t run) const {
  const std::vector<std::int64_t> taken = numbers_among(storage_.list(""));
  while (std::ranges::binary_search(taken, run, std::greater())) run = run_after(run, storage_);
  return run;
}

void Directory::check_against_parent(const Manifest& manifest) const {
  if (!parent_ || manifest.is_snapshot) return;
  const Manifest& parent = parent_->manifest;
  // A script may have begun to track what it used to write itself.
  if (!std::ranges::includes(parent.with_tensors, manifest.with_tensors)) return;
  if (how_much_users_wrote(manifest.contents) >= how_much_users_wrote(parent.contents)) return;
  throw Error(strformat(
      "the save of step {} does not count: nothing was written into its folder, where the save of "
      "step {} had files. Write them in every save, and give a write in the background to "
      "commit_after",
      manifest.self.key.step, parent.self.key.step));
}

Lineage& Directory::lineage() {
  if (lineage_) return *lineage_;
  std::vector<SaveId> ancestors;
  std::optional<Manifest> last_save;
  const auto add = [&](const Manifest& ancestor) {
    ancestors.push_back(ancestor.self);
    if (!last_save && !ancestor.is_snapshot) last_save = ancestor;
  };
  // A copy, or what another directory saved, was put here by somebody.
  if (parent_ && parent_->manifest.directory_id == id() &&
      parent_->folder == parent_->manifest.self.key.folder()) {
    std::optional<Manifest> manifest = parent_->manifest;
    if (!manifest->pinned && !parent_is_spared_) add(*manifest);
    try {
      while (manifest->older && manifest->older->key < manifest->self.key) {
        const SaveId older = *manifest->older;
        manifest = read_manifest(storage_, older.key.folder());
        if (!manifest || manifest->self != older) break;
        add(*manifest);
      }
    } catch (const Damaged& damage) {
      log_warning("a damaged checkpoint in {} stays, with its ancestors: {}", storage_.locate(),
                  damage.what());
    }
  }
  lineage_.emplace(ancestors);
  if (last_save && how_much_users_wrote(last_save->contents) > 0)
    lineage_->note_last_save(last_save->self);
  return *lineage_;
}

void Directory::prune_ancestors(const Manifest& manifest) {
  if (!manifest.is_snapshot)
    lineage().note_last_save(
        how_much_users_wrote(manifest.contents) > 0 ? std::optional(manifest.self) : std::nullopt);
  const std::vector<SaveId> pruned =
      manifest.pinned ? std::vector<SaveId>()
                      : lineage().add(manifest.self, *keep_, manifest.last_sound_step);
  try {
    drop_note(storage_, manifest.self.key);
    for (const SaveId& save : pruned) prune(storage_, save);
  } catch (const Error& error) {
    log_warning("step {} is saved, but an older checkpoint stays: {}", manifest.self.key.step,
                error.what());
  }
}

}  // namespace rankwise::checkpoint
