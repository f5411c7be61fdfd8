#include "agent/cache/transfer.h"

#include <fstream>
#include <sstream>

#include "agent/cache/folder.h"
#include "base/strformat.h"
#include "base/system.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPieceBytes = 1 << 20;
constexpr std::size_t kMaxRequestBytes = 2048;
constexpr std::size_t kMaxListBytes = 32 << 20;

Deadline soon() { return deadline_after(std::chrono::seconds(20)); }

void send_file(Channel& channel, const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string piece(kPieceBytes, '\0');
  do {
    file.read(piece.data(), kPieceBytes);
    channel.send(std::string_view(piece).substr(0, file.gcount()), soon());
  } while (file.gcount() > 0);
}

/// False if the file has changed since it was offered.
bool receive_file(Channel& channel, const fs::path& path, std::uint64_t size) {
  const fs::path partial = strformat("{}.{}.tmp", path.string(), random_name());
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::uint64_t received = 0;
  try {
    std::ofstream file(partial, std::ios::binary);
    for (std::string piece; !(piece = channel.receive(soon())).empty(); file << piece) {
      received += piece.size();
      if (received > kMaxCacheFileBytes) throw Error("a file is too large");
    }
    if (!file.flush()) throw Error(strformat("cannot write {}", path.string()));
  } catch (const Error&) {
    fs::remove(partial, error);
    throw;
  }
  // It is whole, and must not be taken for one that a kill cut short.
  fs::last_write_time(partial, fs::file_time_type::clock::now() - std::chrono::minutes(1), error);
  if (received == size) fs::rename(partial, path, error);
  return !fs::remove(partial, error);
}

}  // namespace

std::string processor_mark() {
  std::ifstream processors("/proc/cpuinfo");
  std::string line;
  while (std::getline(processors, line) && !line.starts_with("flags") &&
         !line.starts_with("Features"))
    continue;
  return std::to_string(std::hash<std::string>()(line));
}

void serve_cache(Channel& channel, const fs::path& folder, const std::string& processor) try {
  channel.set_max_message_bytes(kMaxRequestBytes);
  std::string theirs, prefix, list;
  std::istringstream(channel.receive(soon())) >> theirs >> prefix;
  auto files = settled_files(folder, prefix);
  std::erase_if(files, [&](const auto& file) {
    return theirs != processor && !file.first.starts_with(kLearnedImports);
  });
  for (const auto& [path, size] : files) list += strformat("{} {}\n", size, path);
  channel.send(list, soon());
  for (std::string path; files.contains(path = channel.receive(soon()));)
    send_file(channel, folder / path);
} catch (const Error&) {
  return;
}

std::size_t fetch_cache(Channel& channel, const fs::path& folder, const std::string& processor,
                        std::string_view prefix) {
  channel.set_max_message_bytes(kMaxListBytes);
  channel.send(strformat("{} {}", processor, prefix), soon());
  std::istringstream list(channel.receive(soon()));
  std::size_t fetched = 0;
  std::uint64_t size = 0, total = 0;
  for (std::string path; list >> size && list.ignore() && std::getline(list, path);) {
    total += size;
    if (!stays_inside(path) || size > kMaxCacheFileBytes || total > kMaxCacheBytes)
      throw Error("it offered a file outside the cache, or past its limits");
    std::error_code absent;
    if (fs::file_size(folder / path, absent) >= size && !absent) continue;
    channel.send(path, soon());
    fetched += receive_file(channel, folder / path, size) ? 1 : 0;
  }
  return fetched;
}

}  // namespace rankwise::agent
