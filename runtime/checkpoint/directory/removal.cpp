#include "checkpoint/directory/removal.h"

#include <ranges>
#include <sstream>

#include "base/in_parallel.h"
#include "base/log.h"
#include "checkpoint/format/checked_files.h"

namespace rankwise::checkpoint {
namespace {

constexpr const char* kNotes = "_rankwise/pending";
constexpr const char* kReceipts = "_rankwise/receipts";
/// The note of a save. That of a pruning lists what is to go.
constexpr std::string_view kSaving = "saving";

std::string name_in(std::string_view folder, Key key) {
  return strformat("{}/{}-{}", folder, key.run, key.step);
}

/// By path. A note that a kill cut short has a suffix.
std::map<std::string, Key> entries_in(const Storage& storage, const std::string& folder,
                                      std::int64_t last_run) {
  std::map<std::string, Key> entries;
  for (const std::string& name : storage.list(folder)) {
    Key key;
    char dash = 0;
    if (std::istringstream(name) >> key.run >> dash >> key.step && key.run <= last_run) {
      entries[storage::join(folder, name)] = key;
    }
  }
  return entries;
}

/// Only a file system has folders, and only empty ones go.
void remove_folders(Storage& storage, Key key, const std::set<std::string>& inner) {
  if (!storage.folder()) return;
  for (const std::string& name : std::views::reverse(inner)) {
    storage.remove(storage::join(key.folder(), name));
  }
  storage.remove(storage::join(key.folder(), kOwnFolder));
  storage.remove(key.folder());
  if (!is_link(storage, std::to_string(key.run))) storage.remove(std::to_string(key.run));
}

void remove_listed(Storage& storage, Key key, const Contents& contents) {
  storage.remove(storage::join(key.folder(), kManifestFile));
  std::vector<std::string> names;
  names.reserve(contents.files.size() + contents.links.size());
  for (const auto& [name, file] : contents.files) names.push_back(name);
  for (const auto& [name, target] : contents.links) names.push_back(name);
  in_parallel(names.size(), storage.best_concurrency(),
              [&](std::size_t i) { storage.remove(storage::join(key.folder(), names[i])); });
  remove_folders(storage, key, contents.folders);
}

void finish_pending(Storage& storage, Key key) {
  const std::optional<std::string> note = read_text(storage, name_in(kNotes, key), kMaxJsonBytes);
  if (!note) return;
  if (note != kSaving) return remove_listed(storage, key, contents_from(Config::parse(*note)));
  if (storage.examine(storage::join(key.folder(), kManifestFile))) return;
  storage.remove_all(key.folder());
  remove_folders(storage, key, {});
}

}  // namespace

void note_save(Storage& storage, Key key) { write_text(storage, name_in(kNotes, key), kSaving); }

void drop_note(Storage& storage, Key key) { storage.remove(name_in(kNotes, key)); }

bool is_pending(const Storage& storage, Key key) {
  return storage.examine(name_in(kNotes, key)).has_value();
}

std::string receipts_folder(Key key) { return name_in(kReceipts, key); }

void prune(Storage& storage, const SaveId& save) {
  const std::string folder = save.key.folder();
  // What a link leads to was put there by somebody, and is not ours to remove.
  if (is_link(storage, folder) || is_link(storage, std::to_string(save.key.run))) return;
  try {
    std::optional<Manifest> manifest = read_manifest(storage, folder);
    if (!manifest || manifest->self != save) return;
    const Found found{folder, std::move(*manifest)};
    check_files(storage, found, Depth::changed);
    write_text(storage, name_in(kNotes, save.key), to_config(found.manifest.contents).dump());
    remove_listed(storage, save.key, found.manifest.contents);
    drop_note(storage, save.key);
  } catch (const Damaged& damage) {
    log_warning("keeping the damaged checkpoint {}: {}", storage.locate(folder), damage.what());
  }
}

void tidy(Storage& storage, std::int64_t run) {
  for (const auto& [note, key] : entries_in(storage, kNotes, run)) {
    try {
      finish_pending(storage, key);
      storage.remove(note);
    } catch (const Error& error) {
      log_warning("the remains in {} stay: {}", storage.locate(key.folder()), error.what());
    }
  }
  for (const auto& [receipts, key] : entries_in(storage, kReceipts, run))
    storage.remove_all(receipts);
}

bool is_link(const Storage& storage, const std::string& name) {
  std::error_code ignored;
  return storage.folder() && std::filesystem::is_symlink(storage.locate(name), ignored);
}

}  // namespace rankwise::checkpoint
