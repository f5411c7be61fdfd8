#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

/// A folder's files as one gzip stream: a line that names the format, and for each file, in the
/// order of their paths, "MODE SIZE PATH", a null byte and the content. A link's content is its
/// target. It holds no times or owners, so equal folders give equal bytes.
namespace rankwise::protocol {

inline constexpr std::size_t kMaxUnpackedBytes = std::size_t{128} << 20;
inline constexpr std::size_t kMaxArchiveEntries = 50'000;

struct ArchiveEntry {
  std::string_view path;
  /// S_IFREG or S_IFLNK, and the permissions.
  mode_t mode = 0;
  std::string_view content;
};

class ArchiveWriter {
 public:
  /// Once its size is over `limit` it does no more work, and what it has is no archive.
  explicit ArchiveWriter(std::size_t limit);
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  ~ArchiveWriter();

  void add(const ArchiveEntry& entry);
  /// Compressed, so far.
  std::size_t size() const { return packed_.size(); }
  std::string finish();

 private:
  struct Stream;
  void compress(std::string_view bytes, int flush);

  std::size_t limit_;
  std::unique_ptr<Stream> stream_;
  std::string packed_;
};

class Archive {
 public:
  /// Throws ConfigError if it is damaged, too large, or has an entry that would leave its folder.
  explicit Archive(std::string_view packed);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  const std::vector<ArchiveEntry>& entries() const { return entries_; }

 private:
  std::string bytes_;
  std::vector<ArchiveEntry> entries_;
};

}  // namespace rankwise::protocol
