#include "parallel/mailbox.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstring>

#include "base/errors.h"
#include "base/strformat.h"
#include "base/text.h"

namespace rankwise::parallel {
namespace {

// The layout: the task's size, the task, and then a slot for each local rank.
constexpr std::size_t kTaskOffset = sizeof(std::uint64_t);
constexpr std::size_t kSlotBytes = 64 << 10;
constexpr std::size_t kHalfError = 30 << 10;

void write_at(const Fd& file, std::size_t offset, std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pwrite(file.get(), bytes.data() + done, bytes.size() - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0) throw_errno("cannot write to the memory that Parallel shares with its ranks");
    done += count;
  }
}

/// Bytes past the end read as zeros.
std::string read_at(const Fd& file, std::size_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(file.get(), bytes.data() + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0) throw_errno("cannot read the memory that Parallel shares with its ranks");
    if (count == 0) break;
    done += count;
  }
  return bytes;
}

std::uint64_t task_size(const Fd& file) {
  std::uint64_t size = 0;
  std::memcpy(&size, read_at(file, 0, sizeof size).data(), sizeof size);
  return size;
}

std::size_t slot_offset(const Fd& file, int slot) {
  return kTaskOffset + task_size(file) + slot * kSlotBytes;
}

std::string shortened(std::string_view text) {
  if (text.size() <= 2 * kHalfError) return harmless_tail(text, 2 * kHalfError);
  return harmless_tail(text.substr(0, kHalfError), kHalfError) + "\n[...]\n" +
         harmless_tail(text, kHalfError);
}

}  // namespace

Mailbox Mailbox::create(std::string_view task) {
  Fd file(::memfd_create("rankwise-parallel", MFD_CLOEXEC));
  if (!file) throw_errno("cannot make memory to share with the ranks");
  const std::uint64_t size = task.size();
  write_at(file, 0, {reinterpret_cast<const char*>(&size), sizeof size});
  write_at(file, kTaskOffset, task);
  return Mailbox(std::move(file));
}

Mailbox Mailbox::open(const std::string& path) {
  Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) throw_errno("cannot get this rank's task from " + path);
  return Mailbox(std::move(file));
}

std::string Mailbox::path() const { return strformat("/proc/{}/fd/{}", ::getpid(), file_.get()); }

std::string Mailbox::task() const { return read_at(file_, kTaskOffset, task_size(file_)); }

void Mailbox::post_error(int slot, int attempt, std::string_view error) const {
  write_at(file_, slot_offset(file_, slot), strformat("{}\n{}", attempt, shortened(error)) + '\0');
}

std::optional<std::string> Mailbox::error(int slot, int attempt) const {
  const std::string text = read_at(file_, slot_offset(file_, slot), kSlotBytes);
  const std::string stamp = strformat("{}\n", attempt);
  if (!text.starts_with(stamp)) return std::nullopt;
  return text.c_str() + stamp.size();
}

}  // namespace rankwise::parallel
