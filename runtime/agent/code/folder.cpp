#include "agent/code/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <utility>

#include "base/descriptors.h"
#include "base/errors.h"
#include "base/strformat.h"

namespace rankwise::agent {

namespace fs = std::filesystem;

std::vector<std::string> CodeFolder::update(const protocol::Archive& archive) try {
  std::set<std::string> dropped = std::exchange(shipped_, {});
  for (const protocol::ArchiveEntry& entry : archive.entries())
    dropped.erase(*shipped_.emplace(entry.path).first);
  std::vector<std::string> changed(dropped.begin(), dropped.end());
  real_folders_.clear();
  displaced_.clear();
  for (const std::string& path : dropped) remove(path);
  for (const protocol::ArchiveEntry& entry : archive.entries()) {
    is_reachable(fs::path(entry.path).parent_path(), true);
    if (holds(entry)) continue;
    write(entry);
    changed.emplace_back(entry.path);
  }
  return changed;
} catch (const fs::filesystem_error& error) {
  throw Error(strformat("cannot unpack the code at {}: {}", error.path1().string(),
                        error.code().message()));
}

bool CodeFolder::is_reachable(const fs::path& folder, bool make) {
  if (folder.empty() || real_folders_.contains(folder)) return true;
  if (!is_reachable(folder.parent_path(), make)) return false;
  if (!fs::is_directory(fs::symlink_status(root_ / folder))) {
    if (!make) return false;
    if (fs::exists(fs::symlink_status(root_ / folder))) set_aside(folder);
    fs::create_directory(root_ / folder);
  }
  real_folders_.insert(folder);
  return true;
}

bool CodeFolder::holds(const protocol::ArchiveEntry& entry) const {
  const fs::path path = root_ / entry.path;
  struct stat file{};
  if (::lstat(path.c_str(), &file) != 0) return false;
  if (S_ISLNK(entry.mode))
    return S_ISLNK(file.st_mode) && fs::read_symlink(path).native() == entry.content;
  if (file.st_mode != entry.mode || std::cmp_not_equal(file.st_size, entry.content.size()))
    return false;
  std::string content(entry.content.size(), '\0');
  return std::ifstream(path, std::ios::binary).read(content.data(), file.st_size) &&
         content == entry.content;
}

// A new file, since the old one may be a link, or mapped by a process.
void CodeFolder::write(const protocol::ArchiveEntry& entry) {
  const fs::path path = root_ / entry.path;
  if (fs::is_directory(fs::symlink_status(path)) && !fs::is_empty(path)) set_aside(entry.path);
  if (fs::remove(path)) forget_bytecode(path);
  if (S_ISLNK(entry.mode)) return fs::create_symlink(entry.content, path);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), entry.content) ||
      ::fchmod(file.get(), entry.mode & ACCESSPERMS) != 0)
    throw_errno("cannot unpack the code at " + path.string());
}

void CodeFolder::set_aside(const fs::path& path) {
  std::string name;
  for (int number = 1;
       name.empty() || shipped_.contains(name) || fs::exists(fs::symlink_status(root_ / name));
       ++number)
    name = strformat("{}.displaced-{}", path.string(), number);
  fs::rename(root_ / path, root_ / name);
  displaced_.push_back(name);
}

// A folder that is left behind would still be a Python package.
void CodeFolder::remove(const fs::path& path) {
  if (!is_reachable(path.parent_path(), false)) return;
  forget_bytecode(root_ / path);
  std::error_code is_in_use;
  for (fs::path last = path; !last.empty() && fs::remove(root_ / last, is_in_use);
       last = last.parent_path())
    real_folders_.erase(last);
}

// Python trusts bytecode whose source has the same size, and the same time to the second.
void CodeFolder::forget_bytecode(const fs::path& path) {
  if (path.extension() == ".py") fs::remove_all(path.parent_path() / "__pycache__");
}

}  // namespace rankwise::agent
