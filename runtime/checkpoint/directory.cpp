#include "checkpoint/directory.h"

#include <unistd.h>

#include <limits>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/manifest.h"

namespace rankwise::checkpoint {
namespace {

std::int64_t next_run(const Path& root) {
  const std::vector<std::int64_t> runs = numbers_in(root);
  if (runs.empty()) return 0;
  if (runs.front() == std::numeric_limits<std::int64_t>::max()) {
    throw ConfigError(strformat("{} has no run number left", root.native()));
  }
  return runs.front() + 1;
}

bool is_folder(const Path& path) {
  // size_of_file throws if the storage fails, which must not pass for a run with no checkpoint.
  return size_of_file(path / ".").has_value();
}

bool is_link(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_symlink(path, ignored);
}

void remove_tree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) throw_errno("cannot remove " + path.native(), error.value());
}

}  // namespace

Directory::Directory(const Path& root) {
  if (root.empty()) throw ConfigError("the checkpoint directory must not be empty text");
  if (root.native().find("://") != std::string::npos) {
    throw ConfigError(strformat("checkpoints need a mounted directory, got {}", root.native()));
  }
  root_ = std::filesystem::absolute(root);
}

std::int64_t Directory::claim_run() const {
  make_folder_and_parents(root_);
  std::int64_t run = next_run(root_);
  while (!make_folder(folder(run))) ++run;
  return run;
}

bool Directory::claim_run_after(std::int64_t run) const {
  return next_run(root_) == run + 1 && make_folder(folder(run + 1));
}

std::optional<Found> Directory::latest() const {
  bool saw_damage = false;
  for (const Key key : keys()) {
    try {
      if (const auto manifest = read_verified_manifest(folder(key))) {
        return Found{key, manifest->world_size, manifest->topology};
      }
      // No save makes a link, so this is somebody's starting point and not an unfinished save.
      if (is_link(folder(key))) throw Damaged("it is a link that leads to no whole checkpoint");
    } catch (const Damaged& damage) {
      log_warning("passing over the damaged checkpoint {}: {}", folder(key).native(),
                  damage.what());
      saw_damage = true;
    }
  }
  if (!saw_damage) return std::nullopt;
  throw Error(
      strformat("every checkpoint in {} is damaged; repair one, or move them away to start "
                "from the beginning",
                root_.native()));
}

void Directory::prepare(Key key) const {
  for (const std::int64_t step : numbers_in(folder(key.run))) {
    const Key earlier{key.run, step};
    if (earlier == key || !size_of_file(manifest_path(folder(earlier)))) remove(earlier);
  }
  // A later run removes this one's folder when it is empty.
  make_folder(folder(key.run));
  if (!make_folder(folder(key))) throw Error(folder(key).native() + " is in the way of a save");
  make_folder(folder(key) / kOwnFolder);
}

void Directory::prune(Key newest, std::optional<int> keep) const {
  int kept = 1;
  for (const Key key : keys()) {
    if (key >= newest) continue;
    if (!keep && size_of_file(manifest_path(folder(key)))) continue;
    if (keep && kept < *keep && is_whole(key)) {
      ++kept;
    } else {
      remove(key);
    }
  }
  for (const std::int64_t run : numbers_in(root_)) {
    if (run < newest.run) ::rmdir(folder(run).c_str());  // only if it is empty
  }
}

std::vector<Key> Directory::keys() const {
  std::vector<Key> keys;
  for (const std::int64_t run : numbers_in(root_)) {
    if (!is_folder(folder(run))) continue;
    for (const std::int64_t step : numbers_in(folder(run))) keys.push_back({run, step});
  }
  return keys;
}

bool Directory::is_whole(Key key) const {
  try {
    return read_verified_manifest(folder(key)).has_value();
  } catch (const Damaged&) {
    return false;
  }
}

void Directory::remove(Key key) const {
  const Path path = folder(key);
  // What a link leads to is somebody's starting point, and not ours to remove.
  if (std::filesystem::is_symlink(path) || std::filesystem::is_symlink(folder(key.run))) return;
  if (is_folder(path / kOwnFolder)) {
    // The order matters after a kill: no manifest outlives a file, and no file the mark as ours.
    remove_tree(manifest_path(path));
    sync_path(path / kOwnFolder);
    for (const std::string& name : list_folder(path)) {
      if (name != kOwnFolder) remove_tree(path / name);
    }
    remove_tree(path / kOwnFolder);
  }
  ::rmdir(path.c_str());
}

}  // namespace rankwise::checkpoint
