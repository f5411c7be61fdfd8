#include "checkpoint/files/user_files.h"

#include <sys/stat.h>

#include "base/in_parallel.h"
#include "base/strformat.h"
#include "base/text.h"
#include "checkpoint/format/checked_files.h"
#include "checkpoint/format/tagged_json.h"
#include "storage/local.h"

namespace rankwise::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Empty for a folder that has gone, or that is not ours to read.
std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

void refuse_open_files(const Path& folder, const Contents& contents) {
  const std::string prefix = fs::canonical(folder) / "";
  for (const Path& process : entries_of("/proc")) {
    if (std::isdigit(process.filename().native().front()) == 0) continue;
    for (const Path& descriptor : entries_of(process / "fd")) {
      std::error_code ignored;
      const std::string file = fs::read_symlink(descriptor, ignored);
      if (!file.starts_with(prefix) || !contents.files.contains(file.substr(prefix.size())))
        continue;
      // The mode of such a link is that in which the file was opened.
      struct stat link{};
      if (::lstat(descriptor.c_str(), &link) != 0 || (link.st_mode & S_IWUSR) == 0) continue;
      throw Error(
          strformat("the save does not count: process {} still has {} open for writing. "
                    "Close it before the block ends, or give a write in the background to "
                    "commit_after",
                    process.filename().native(), file));
    }
  }
}

void list_below(const Storage& local, const std::string& folder, Contents& contents) {
  for (const std::string& entry : local.list(folder)) {
    const std::string name = storage::join(folder, entry);
    if (!is_user_file(name)) continue;
    const Path path = local.locate(name);
    const fs::file_status status = fs::symlink_status(path);
    const std::string target = fs::is_symlink(status) ? fs::read_symlink(path) : "";
    if (!is_utf8(name) || !is_utf8(target)) {
      throw ConfigError(strformat("cannot save {}: names must be UTF-8", harmless_tail(name, 200)));
    }
    if (fs::is_symlink(status)) {
      contents.links[name] = target;
    } else if (fs::is_directory(status)) {
      contents.folders.insert(name);
      list_below(local, name, contents);
    } else if (fs::is_regular_file(status)) {
      contents.files[name] = {};
    }
  }
}

template <class Work>
void for_each_file(Contents& contents, int threads, Work work) {
  std::vector<std::pair<const std::string, FileRecord>*> files;
  files.reserve(contents.files.size());
  for (auto& file : contents.files) files.push_back(&file);
  in_parallel(files.size(), threads,
              [&](std::size_t i) { work(files[i]->first, files[i]->second); });
}

FileRecord sync_and_describe(const Storage& storage, const std::string& name, bool with_checksum) {
  const storage::FileInfo info = storage::sync_path(storage.locate(name));
  return {info.size, with_checksum ? scan_file(storage, name, info.size) : "", info.version};
}

}  // namespace

Contents list_user_files(const Path& folder) {
  Contents contents;
  list_below(*storage::open_folder(folder), "", contents);
  if (!contents.files.empty()) refuse_open_files(folder, contents);
  return contents;
}

void sync_user_files(const Storage& storage, const std::string& folder, Contents& contents,
                     int node, int nodes) {
  for_each_file(contents, storage.best_concurrency(),
                [&](const std::string& name, FileRecord& file) {
                  const bool is_mine = std::cmp_equal(std::hash<std::string>()(name) % nodes, node);
                  file = sync_and_describe(storage, storage::join(folder, name), is_mine);
                });
  for (const std::string& name : contents.folders) {
    storage::sync_path(storage.locate(storage::join(folder, name)));
  }
  storage::sync_path(storage.locate(folder));
}

void complete_checksums(const Storage& storage, const std::string& folder, Contents& contents) {
  for (auto& [name, file] : contents.files) {
    if (file.checksum.empty()) file = sync_and_describe(storage, storage::join(folder, name), true);
  }
}

void upload_user_files(const Path& local, Storage& storage, const std::string& folder,
                       Contents& contents) {
  const std::unique_ptr<Storage> source = storage::open_folder(local);
  for_each_file(
      contents, storage.best_concurrency(), [&](const std::string& name, FileRecord& file) {
        const std::uint64_t size = fs::file_size(local / name);
        const std::unique_ptr<storage::Writer> writer =
            storage.write(storage::join(folder, name), size);
        const std::string checksum =
            scan_file(*source, name, size, [&](storage::Bytes piece) { writer->append(piece); });
        file = {size, checksum, writer->finish()};
      });
}

void merge_into(Contents& all, Contents part) {
  all.folders.merge(part.folders);
  all.links.merge(part.links);
  for (auto& [name, file] : part.files) {
    FileRecord& known = all.files[name];
    if (known.checksum.empty()) {
      known = std::move(file);
    } else if (!file.checksum.empty() && file.checksum != known.checksum) {
      throw Error(
          strformat("the save does not count: several nodes wrote {}, with different "
                    "contents. Write it on one rank, or put the rank in its name",
                    name));
    }
  }
}

}  // namespace rankwise::checkpoint
