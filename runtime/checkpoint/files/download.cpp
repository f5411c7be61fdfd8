#include "checkpoint/files/download.h"

#include <deque>
#include <mutex>

#include "base/in_parallel.h"
#include "checkpoint/files/scratch_folder.h"
#include "checkpoint/format/checked_files.h"
#include "storage/local.h"

namespace rankwise::checkpoint {
namespace {

constexpr std::size_t kDownloadsKept = 2;

void keep_for_a_while(const std::string& directory, std::unique_ptr<ScratchFolder> folder) {
  static std::mutex mutex;
  static std::map<std::string, std::deque<std::unique_ptr<ScratchFolder>>> by_directory;
  const std::lock_guard lock(mutex);
  auto& kept = by_directory[directory];
  std::erase_if(kept, [&](const auto& other) { return other->path() == folder->path(); });
  kept.push_back(std::move(folder));
  if (kept.size() > kDownloadsKept) kept.pop_front();
}

void download(const Storage& storage, const Found& found, const std::string& name, Storage& local) {
  const std::uint64_t size = found.manifest.contents.files.at(name).size;
  if (const auto present = local.examine(name); present && present->size == size) {
    return check_file(storage, found, name, Depth::changed);
  }
  const std::unique_ptr<storage::Writer> writer = local.write(name, size);
  check_file(storage, found, name, Depth::all,
             [&](storage::Bytes piece) { writer->append(piece); });
  writer->finish();
}

}  // namespace

Path local_folder(const Storage& storage, const Found& found, Fetch which) {
  const Contents& contents = found.manifest.contents;
  std::vector<std::string> names;
  for (const auto& [name, file] : contents.files) {
    if (which == Fetch::all_files || is_user_file(name)) names.push_back(name);
  }
  auto folder =
      std::make_unique<ScratchFolder>(checksum_of(storage.locate() + to_config(found).dump()));
  Path path = folder->path();
  {
    const ScratchFolder::Turn turn(*folder);
    const std::unique_ptr<Storage> local = storage::open_folder(path);
    in_parallel(names.size(), storage.best_concurrency(),
                [&](std::size_t i) { download(storage, found, names[i], *local); });
    for (const std::string& name : contents.folders) storage::make_folders(path / name);
    for (const auto& [name, target] : contents.links) {
      if (!std::filesystem::is_symlink(path / name))
        std::filesystem::create_symlink(target, path / name);
    }
  }
  keep_for_a_while(storage.locate(), std::move(folder));
  return path;
}

}  // namespace rankwise::checkpoint
