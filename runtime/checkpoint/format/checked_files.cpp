#include "checkpoint/format/checked_files.h"

#include <algorithm>
#include <queue>

#include "base/in_parallel.h"
#include "base/strformat.h"

namespace rankwise::checkpoint {
namespace {

/// Stays in the processor's cache between its checksum and its write.
constexpr std::size_t kWriteBytes = std::size_t{1} << 20;
/// Written within one tick of the clock, so their version proves little.
constexpr std::uint64_t kSmallFileBytes = std::uint64_t{64} << 10;

/// Largest first, each to the share that has least so far.
std::vector<std::string> share_of(const Contents& contents, int share, int shares) {
  std::vector<std::pair<std::uint64_t, std::string>> files;
  files.reserve(contents.files.size());
  for (const auto& [name, file] : contents.files) files.emplace_back(file.size, name);
  std::ranges::sort(files, std::greater());
  using Load = std::pair<std::uint64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int i = 0; i < shares; ++i) loads.emplace(0, i);
  std::vector<std::string> names;
  for (auto& [size, name] : files) {
    const auto [bytes, taker] = loads.top();
    loads.pop();
    loads.emplace(bytes + size + kSmallFileBytes, taker);
    if (taker == share) names.push_back(std::move(name));
  }
  return names;
}

const FileRecord& record_of(const Found& found, const std::string& name) {
  const auto record = found.manifest.contents.files.find(name);
  if (record == found.manifest.contents.files.end()) throw Damaged(name + " was never saved");
  return record->second;
}

}  // namespace

CheckedWriter::CheckedWriter(Storage& storage, const std::string& name, std::uint64_t size)
    : writer_(storage.write(name, size)), size_(size) {}

void CheckedWriter::append(storage::Bytes bytes) {
  while (!bytes.empty()) {
    const storage::Bytes piece = bytes.first(std::min(bytes.size(), kWriteBytes));
    checksum_.add(piece);
    writer_->append(piece);
    bytes = bytes.subspan(piece.size());
  }
}

FileRecord CheckedWriter::finish() { return {size_, checksum_.text(), writer_->finish()}; }

std::string scan_file(const Storage& storage, const std::string& name, std::uint64_t size,
                      const PieceHandler& each_piece) {
  Checksum checksum;
  std::vector<std::byte> buffer(std::min(size, storage.best_read_bytes()));
  for (std::uint64_t done = 0; done < size; done += buffer.size()) {
    buffer.resize(std::min(buffer.size(), size - done));
    storage.read(name, done, buffer);
    checksum.add(buffer);
    if (each_piece) each_piece(buffer);
  }
  return checksum.text();
}

void check_file(const Storage& storage, const Found& found, const std::string& name, Depth depth,
                const PieceHandler& each_piece) {
  const FileRecord& saved = record_of(found, name);
  const std::optional<storage::FileInfo> info = storage.examine(found.file(name));
  if (!info) throw Damaged(name + " is missing");
  if (info->size != saved.size) {
    throw Damaged(
        strformat("{} has {} bytes, and was saved with {}", name, info->size, saved.size));
  }
  const bool is_trusted =
      saved.checksum.empty() ||
      (depth == Depth::changed && saved.size > kSmallFileBytes && info->version == saved.version);
  if (is_trusted && !each_piece) return;
  try {
    const std::string checksum = scan_file(storage, found.file(name), saved.size, each_piece);
    if (is_trusted || checksum == saved.checksum) return;
  } catch (const storage::Missing& error) {
    throw Damaged(error.what());
  }
  throw Damaged(name + " does not match its checksum");
}

void check_files(const Storage& storage, const Found& found, Depth depth, int share, int shares) {
  const std::vector<std::string> names = share_of(found.manifest.contents, share, shares);
  in_parallel(names.size(), storage.best_concurrency(), [&](std::size_t i) {
    check_file(storage, found, names[i], depth);
    // Format 1 has no checksums, but its state must at least be JSON.
    if (found.manifest.format != 1 || is_user_file(names[i]) || !names[i].ends_with(".json"))
      return;
    try {
      Config::parse(read_checked(storage, found, names[i]));
    } catch (const ConfigError& error) {
      throw Damaged(strformat("{}: {}", names[i], error.what()));
    }
  });
}

std::string read_checked(const Storage& storage, const Found& found, const std::string& name) {
  if (record_of(found, name).size > kMaxJsonBytes) throw Damaged(name + " is over 256 MiB");
  std::string text;
  check_file(storage, found, name, Depth::all, [&](storage::Bytes piece) {
    text.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return text;
}

}  // namespace rankwise::checkpoint
