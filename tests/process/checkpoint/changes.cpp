#include "changes.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

namespace {

namespace fs = std::filesystem;

std::mutex hook_mutex;
std::function<bool(const std::string&, const fs::path&)> change_hook;

bool is_refused(const char* call, const fs::path& path) {
  const std::lock_guard lock(hook_mutex);
  return change_hook && change_hook(call, path);
}

template <class Result = int, class... Args>
Result change(const char* call, const fs::path& path, Args... arguments) {
  if (is_refused(call, path)) {
    errno = ENOSPC;
    return -1;
  }
  return reinterpret_cast<Result (*)(Args...)>(::dlsym(RTLD_NEXT, call))(arguments...);
}

}  // namespace

void rankwise::test::before_each_change(
    std::function<bool(const std::string&, const fs::path&)> hook) {
  const std::lock_guard lock(hook_mutex);
  change_hook = std::move(hook);
}

#pragma GCC visibility push(default)
extern "C" {
int mkdir(const char* path, mode_t mode) noexcept { return change("mkdir", path, path, mode); }
int rmdir(const char* path) noexcept { return change("rmdir", path, path); }
int remove(const char* path) noexcept { return change("remove", path, path); }
int rename(const char* from, const char* to) noexcept { return change("rename", to, from, to); }
int unlinkat(int folder, const char* name, int flags) noexcept {
  return change("unlinkat", name, folder, name, flags);
}
int fsync(int file) {
  return change("fsync", fs::read_symlink("/proc/self/fd/" + std::to_string(file)), file);
}
ssize_t send(int socket, const void* bytes, size_t size, int flags) {
  return change<ssize_t>("send", "", socket, bytes, size, flags);
}
}
#pragma GCC visibility pop
