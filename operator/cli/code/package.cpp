#include "cli/code/package.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/strformat.h"
#include "cli/code/listing.h"
#include "cli/terminal.h"
#include "kube/digest.h"
#include "kube/files.h"
#include "protocol/archive.h"
#include "protocol/code.h"

namespace rankwise::cli {
namespace {

namespace fs = std::filesystem;

struct File {
  std::string path;
  mode_t mode = 0;
  std::size_t bytes = 0;
};

std::string amount(std::size_t bytes) {
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? strformat("{:.1f} KiB", kib) : strformat("{:.1f} MiB", kib / 1024);
}

std::string largest(std::vector<File> files) {
  constexpr std::size_t kShown = 5;
  std::map<std::string, std::pair<std::size_t, std::size_t>> folders;
  for (const File& file : files) {
    if (const std::size_t slash = file.path.find('/'); slash != std::string::npos) {
      auto& [bytes, count] = folders[file.path.substr(0, slash + 1)];
      bytes += file.bytes;
      ++count;
    }
  }
  std::vector<File> sums;
  sums.reserve(folders.size());
  for (const auto& [name, sum] : folders) {
    sums.push_back(
        {strformat("{} ({} file{})", name, sum.second, sum.second > 1 ? "s" : ""), 0, sum.first});
  }
  std::string text;
  for (auto [title, list] : {std::pair("files", &files), std::pair("folders", &sums)}) {
    std::ranges::sort(*list, std::greater(), &File::bytes);
    list->resize(std::min(list->size(), kShown));
    if (!list->empty()) text += strformat("\nIts largest {}:", title);
    for (const File& file : *list)
      text += strformat("\n  {:>10}  {}", amount(file.bytes), harmless_line(file.path));
  }
  return text;
}

[[noreturn]] void refuse(const std::string& folder, const std::string& limit,
                         const std::vector<File>& files) {
  throw ConfigError(strformat(
      "{} is over the limit of {}.{}\nName what the job does not need in .gitignore, or in "
      ".rankwiseignore if git tracks it. Data belongs on a --volume, and libraries in the image.",
      folder, limit, largest(files)));
}

std::vector<File> examine(const std::string& folder) {
  if (!fs::is_directory(folder))
    throw ConfigError(strformat("--workdir: {} is not a folder", folder));
  std::vector<File> files;
  std::size_t bytes = 0;
  for (const std::string& path : list_project(folder)) {
    struct stat file{};
    if (::lstat((fs::path(folder) / path).c_str(), &file) != 0) throw_errno("cannot read " + path);
    files.push_back(
        {path, file.st_mode & (S_IFMT | ACCESSPERMS), static_cast<std::size_t>(file.st_size)});
    bytes += files.back().bytes;
  }
  if (files.empty())
    throw ConfigError(
        strformat("{} has no files to ship, once those that git ignores are left out", folder));
  if (files.size() > protocol::kMaxArchiveEntries)
    refuse(folder, strformat("{} files", protocol::kMaxArchiveEntries), files);
  if (bytes > protocol::kMaxUnpackedBytes)
    refuse(folder, strformat("{} MiB before compression", protocol::kMaxUnpackedBytes >> 20),
           files);
  return files;
}

std::string target_of_link(const fs::path& folder, const std::string& path) {
  const fs::path target = fs::read_symlink(folder / path);
  const fs::path reached = (fs::path(path).parent_path() / target).lexically_normal();
  if (reached.is_absolute() || reached.native().starts_with("../") || reached == "..") {
    print_warning(strformat("{} links to {}, which is outside the folder and is not shipped", path,
                            target.string()));
  }
  return target;
}

}  // namespace

int Package::parts() const {
  return static_cast<int>((bytes.size() + protocol::kCodePartBytes - 1) / protocol::kCodePartBytes);
}

std::string Package::describe() const {
  return strformat("{} file{}, {}", files, files == 1 ? "" : "s", amount(bytes.size()));
}

Package pack(const std::string& folder) {
  const std::vector<File> files = examine(folder);
  const auto check_size = [&](std::size_t bytes) {
    if (bytes > protocol::kMaxCodeBytes)
      refuse(folder, strformat("{} MiB, compressed", protocol::kMaxCodeBytes >> 20), files);
  };
  protocol::ArchiveWriter writer(protocol::kMaxCodeBytes);
  for (const File& file : files) {
    const std::string content = S_ISLNK(file.mode) ? target_of_link(folder, file.path)
                                                   : kube::read_file(fs::path(folder) / file.path,
                                                                     protocol::kMaxUnpackedBytes);
    writer.add({file.path, file.mode, content});
    check_size(writer.size());
  }
  Package package{.bytes = writer.finish(), .files = files.size()};
  check_size(package.bytes.size());
  package.digest = kube::keyed_digest("", package.bytes).substr(0, 32);
  return package;
}

}  // namespace rankwise::cli
