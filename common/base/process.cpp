#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"

namespace rankwise {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

class FileActions {
 public:
  explicit FileActions(const std::map<int, int>& descriptors) {
    const int end = std::max(3, descriptors.empty() ? 0 : descriptors.rbegin()->first + 1);
    // Copied above every target first, so that one dup2 cannot overwrite another's source.
    for (const auto& [target, source] : descriptors) {
      if (!copies_.emplace(target, ::fcntl(source, F_DUPFD_CLOEXEC, end)).first->second) {
        throw_errno("cannot pass a descriptor to a child");
      }
    }
    ::posix_spawn_file_actions_init(&actions_);
    for (const auto& [target, copy] : copies_) {
      ::posix_spawn_file_actions_adddup2(&actions_, copy.get(), target);
    }
    for (int fd = 3; fd < end; ++fd) {
      if (!descriptors.contains(fd)) ::posix_spawn_file_actions_addclose(&actions_, fd);
    }
    ::posix_spawn_file_actions_addclosefrom_np(&actions_, end);
  }
  ~FileActions() { ::posix_spawn_file_actions_destroy(&actions_); }
  const posix_spawn_file_actions_t* get() const { return &actions_; }

 private:
  std::map<int, Fd> copies_;
  posix_spawn_file_actions_t actions_{};
};

class Attributes {
 public:
  explicit Attributes(bool own_process_group) {
    sigset_t none, all;
    ::sigemptyset(&none);
    ::sigfillset(&all);
    ::posix_spawnattr_init(&attributes_);
    ::posix_spawnattr_setsigmask(&attributes_, &none);
    ::posix_spawnattr_setsigdefault(&attributes_, &all);
    const int group = own_process_group ? POSIX_SPAWN_SETPGROUP : 0;
    ::posix_spawnattr_setflags(
        &attributes_, static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;
  ~Attributes() { ::posix_spawnattr_destroy(&attributes_); }
  const posix_spawnattr_t* get() const { return &attributes_; }

 private:
  posix_spawnattr_t attributes_{};
};

}  // namespace

pid_t spawn(const SpawnOptions& options) {
  std::vector<std::string> variables;
  variables.reserve(options.environment.size());
  for (const auto& [name, value] : options.environment) {
    variables.push_back(strformat("{}={}", name, value));
  }
  const std::string& program = options.program.empty() ? options.arguments.at(0) : options.program;
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, program.c_str(), FileActions(options.descriptors).get(),
                     Attributes(options.own_process_group).get(),
                     pointers_to(options.arguments).data(), pointers_to(variables).data());
  if (error != 0) throw_errno(strformat("cannot start {}", program), error);
  return pid;
}

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_exit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return strformat("exited with code {}", WEXITSTATUS(wait_status));
  const char* name = ::sigabbrev_np(WTERMSIG(wait_status));
  return name != nullptr ? strformat("was killed by SIG{}", name)
                         : strformat("was killed by signal {}", WTERMSIG(wait_status));
}

bool is_python(std::string_view program) {
  const std::string_view name = program.substr(program.rfind('/') + 1);
  return name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == name.npos;
}

}  // namespace rankwise
