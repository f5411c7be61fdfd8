#include "data/sources/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/fd.h"
#include "base/strformat.h"
#include "data/order/hash_bytes.h"
#include "data/sources/file_marks.h"

namespace rankwise::sources {
namespace {

thread_local const MappedFile* being_read = nullptr;
struct sigaction previous_action;

std::string errno_text() { return std::generic_category().message(errno); }

void pass_on(int signal, siginfo_t* info, void* context) {
  if (previous_action.sa_handler == SIG_IGN && info->si_code <= 0) return;
  if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
    previous_action.sa_sigaction(signal, info, context);
  } else {
    previous_action.sa_handler(signal);
  }
}

// Again if it is gone: Lightning resets every signal at the end of a fit.
void catch_bus_errors(void (*handler)(int, siginfo_t*, void*)) {
  static std::mutex mutex;
  static bool was_installed = false;
  const std::lock_guard lock(mutex);
  struct sigaction action{};
  ::sigaction(SIGBUS, nullptr, &action);
  if (std::exchange(was_installed, true) && action.sa_handler != SIG_DFL) return;
  action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  ::sigaction(SIGBUS, &action, &previous_action);
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  catch_bus_errors(on_bus_error);
  const std::uint64_t inode = map();
  choose_sentinel();
  FileRecorder::record({hash_ = hash_some_pages(), inode});
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

std::uint64_t MappedFile::map() {
  // Opening a named pipe would otherwise wait for a writer.
  const Fd file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) fail("cannot be opened: " + errno_text());
  if (!S_ISREG(status.st_mode)) fail("is not a regular file");
  if (status.st_size == 0) fail("is empty");
  void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) {
    fail(
        "cannot be mapped: each open file takes one of the mappings that vm.max_map_count allows "
        "a process, and address space under ulimit -v. Raise those, or join small files");
  }
  if (address == MAP_FAILED) fail("cannot be mapped: " + errno_text());
  data_ = static_cast<char*>(address);
  size_ = status.st_size;
  return status.st_ino;
}

// Stored loader states depend on its values.
std::uint64_t MappedFile::hash_some_pages() const {
  const Access access(*this);
  const std::size_t length = std::min<std::size_t>(size_, 4096);
  std::uint64_t hash = size_;
  for (const std::size_t start : {std::size_t{0}, (size_ - length) / 2, size_ - length}) {
    hash = data::hash_bytes({data_ + start, length}, hash);
  }
  return hash;
}

void MappedFile::choose_sentinel() {
  const Access access(*this);
  const auto page = static_cast<std::size_t>(::getpagesize());
  sentinel_offset_ = size_ - 1;
  while (sentinel_offset_ % page != 0 && data_[sentinel_offset_] == 0) --sentinel_offset_;
  sentinel_ = data_[sentinel_offset_];
}

void MappedFile::require_intact() const {
  std::atomic_thread_fence(std::memory_order_acquire);
  const char sentinel = *static_cast<const volatile char*>(data_ + sentinel_offset_);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  constexpr unsigned kReadsPerLook = 509;  // a prime, so that files read in turn are all looked at
  thread_local unsigned reads = 0;
  if (++reads % kReadsPerLook == 0 && hash_some_pages() != hash_) faulted_ = true;
  if (sentinel != sentinel_ || faulted_) {
    fail("was truncated or overwritten while in use, or its storage failed");
  }
}

void MappedFile::fail(std::string_view cause) const {
  throw DataError(strformat("{}: {}", path_, cause));
}

// Puts zeros in the file's place, so that the interrupted read runs to its end and then fails.
void MappedFile::on_bus_error(int signal, siginfo_t* info, void* context) {
  if (const MappedFile* file = being_read) {
    const char* address = static_cast<const char*>(info->si_addr);
    // A handler installed after ours, such as Python's faulthandler, raises the signal again
    // without its address.
    const bool ours = info->si_code > 0
                          ? address >= file->data_ && address < file->data_ + file->size_
                          : info->si_pid == ::getpid();
    if (ours) {
      file->faulted_ = true;
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
      if (::mmap(file->data_, file->size_, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
    }
  }
  pass_on(signal, info, context);
}

MappedFile::Access::Access(const MappedFile& file) : outer_(std::exchange(being_read, &file)) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

MappedFile::Access::~Access() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  being_read = outer_;
}

}  // namespace rankwise::sources
