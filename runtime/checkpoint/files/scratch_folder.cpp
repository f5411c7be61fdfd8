#include "checkpoint/files/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/errors.h"
#include "base/strformat.h"
#include "base/wait.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;
using storage::Path;

Fd open_folder(const Path& path) {
  return Fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void make_private(const Path& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    throw_errno(
        strformat("cannot make {} for files on their way to or from the object store; set "
                  "TMPDIR to a folder with room",
                  path.native()));
  }
}

Path private_base() {
  const char* temporary = std::getenv("TMPDIR");
  const Path base =
      std::filesystem::absolute(temporary != nullptr && *temporary != 0 ? temporary : "/tmp") /
      strformat("rankwise-checkpoints-{}", ::geteuid());
  make_private(base);
  struct stat status{};
  if (::lstat(base.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != ::geteuid()) {
    throw Error(base.native() + " is not a folder of this user's; remove it, or set TMPDIR");
  }
  return base;
}

/// Polls, so that Python can interrupt the wait.
void lock(const Fd& folder, int kind, const Path& path) {
  while (::flock(folder.get(), kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) throw_errno("cannot lock " + path.native());
    sleep_until(Clock::now() + 20ms);
  }
}

bool is_still_at(const Fd& folder, const Path& path) {
  struct stat opened{}, named{};
  return ::fstat(folder.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

void remove_unused(const Path& base) {
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator entry(base, error), end; !error && entry != end;
       entry.increment(error)) {
    const Fd folder = open_folder(entry->path());
    if (folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0 &&
        is_still_at(folder, entry->path())) {
      std::filesystem::remove_all(entry->path(), ignored);
    }
  }
}

}  // namespace

ScratchFolder::ScratchFolder(const std::string& name)
    : base_(private_base()), path_(base_ / name / "files") {
  const Path held = path_.parent_path();
  // Another process may remove it between these steps.
  do {
    make_private(held);
    in_use_ = open_folder(held);
    if (!in_use_ && errno != ENOENT) throw_errno("cannot open " + held.native());
    if (in_use_) lock(in_use_, LOCK_SH, held);
  } while (!in_use_ || !is_still_at(in_use_, held));
  make_private(path_);
  remove_unused(base_);
}

ScratchFolder::~ScratchFolder() {
  in_use_.reset();
  remove_unused(base_);
}

ScratchFolder::Turn::Turn(const ScratchFolder& folder) : lock_(open_folder(folder.path())) {
  if (!lock_) throw_errno("cannot open " + folder.path().native());
  lock(lock_, LOCK_EX, folder.path());
}

// Closing would not do, if a child was forked meanwhile.
ScratchFolder::Turn::~Turn() { ::flock(lock_.get(), LOCK_UN); }

}  // namespace rankwise::checkpoint
