#include "checkpoint/vault/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdlib>
#include <sstream>

#include "base/errors.h"
#include "base/system.h"
#include "base/wait.h"

namespace rankwise::checkpoint::vault {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
/// MADV_COLLAPSE, which headers from before Linux 6.1 lack.
constexpr int kCollapseIntoHugePages = 25;

void allocate(const Fd& file, std::uint64_t offset, std::uint64_t bytes) {
  while (::fallocate(file.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) throw_errno("cannot get memory for a snapshot");
  }
}

/// They are quicker to get, and far quicker to map. Most systems give shared memory none unasked.
/// Where the kernel has none, or is slow to make them of fragments, the pages stay ordinary.
void ask_for_huge_pages(const Fd& file, std::uint64_t bytes) {
  constexpr std::size_t kBytesAtOnce = 32 * kHugePageBytes;
  constexpr std::chrono::milliseconds kPatience{250};
  // The kernel passes over a stretch that has no page at all.
  for (std::uint64_t end = kHugePageBytes; end <= bytes; end += kHugePageBytes)
    allocate(file, end - 1, 1);
  const Mapping mapping(file, Mapping::Pages::when_touched);
  for (storage::MutableBytes rest = mapping.bytes(); !rest.empty();) {
    const std::size_t size = std::min(rest.size(), kBytesAtOnce);
    const Deadline too_slow = Clock::now() + kPatience;
    ::madvise(rest.data(), size, kCollapseIntoHugePages);
    if (Clock::now() > too_slow) return;
    rest = rest.subspan(size);
  }
}

std::uint64_t number_after(const std::string& text, const std::string& key) {
  const std::size_t at = ("\n" + text).find("\n" + key);
  return at == std::string::npos ? 0 : std::strtoull(text.c_str() + at + key.size(), nullptr, 10);
}

void tighten(Room& room, const storage::Path& group, bool is_v1) {
  const auto number = [&](const char* file) {
    return number_after(read_small_file(group / file), "");
  };
  const std::uint64_t limit = number(is_v1 ? "memory.limit_in_bytes" : "memory.max");
  if (limit == 0) return;  // "max", or no such group
  const std::string stat = read_small_file(group / "memory.stat"), prefix = is_v1 ? "total_" : "";
  const std::uint64_t cache =
      number_after(stat, prefix + "inactive_file ") + number_after(stat, prefix + "active_file ");
  const std::uint64_t used = number(is_v1 ? "memory.usage_in_bytes" : "memory.current");
  const std::uint64_t free = limit - std::min(limit, used - std::min(used, cache));
  if (free < room.free) room = {free, limit};
}

}  // namespace

Mapping::Mapping(const Fd& file, Pages pages) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw_errno("cannot examine a snapshot's memory");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return;
  // The kernel maps huge pages only where the file begins at the start of one.
  std::size_t room = size + kHugePageBytes;
  void* address = ::mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw_errno("cannot map a snapshot's memory");
  reserved_ = {address, Unmap{room}};
  std::align(kHugePageBytes, size, address, room);
  const int flags = MAP_SHARED | MAP_FIXED | (pages == Pages::at_once ? MAP_POPULATE : 0);
  if (::mmap(address, size, PROT_READ | PROT_WRITE, flags, file.get(), 0) == MAP_FAILED)
    throw_errno("cannot map a snapshot's memory");
  // A forked loader worker would keep it from being freed.
  ::madvise(address, size, MADV_DONTFORK);
  bytes_ = {static_cast<std::byte*>(address), size};
}

void Mapping::Unmap::operator()(void* address) const { ::munmap(address, size); }

storage::MutableBytes Mapping::range(std::uint64_t offset, std::uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset)
    throw Error("a piece lies outside its snapshot");
  return bytes_.subspan(offset, size);
}

void grow(const Fd& file, std::uint64_t bytes) {
  ask_for_huge_pages(file, bytes);
  allocate(file, 0, bytes);
}

Room memory_room(const std::string& root) {
  const std::string machine = read_small_file(root + "/proc/meminfo");
  Room room{number_after(machine, "MemAvailable:") << 10, number_after(machine, "MemTotal:") << 10};
  std::istringstream lines(read_small_file(root + "/proc/self/cgroup"));
  for (std::string id, controllers, path;
       std::getline(std::getline(std::getline(lines, id, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    // In a container, the mount's root is often the process's own group.
    for (storage::Path group = storage::Path(path).relative_path();; group = group.parent_path()) {
      tighten(room, storage::Path(root + "/sys/fs/cgroup") / controllers / group,
              !controllers.empty());
      if (group.empty()) break;
    }
  }
  return room;
}

}  // namespace rankwise::checkpoint::vault
