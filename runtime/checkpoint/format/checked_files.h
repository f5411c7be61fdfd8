#pragma once

#include <functional>
#include <memory>
#include <string>

#include "checkpoint/format/checksum.h"
#include "checkpoint/format/manifest.h"

/// Writing files with their checksums, and checking them against those.
namespace rankwise::checkpoint {

class CheckedWriter {
 public:
  CheckedWriter(Storage& storage, const std::string& name, std::uint64_t size);

  void append(storage::Bytes bytes);
  FileRecord finish();

 private:
  std::unique_ptr<storage::Writer> writer_;
  Checksum checksum_;
  std::uint64_t size_;
};

using PieceHandler = std::function<void(storage::Bytes)>;

/// Reads the first `size` bytes of a file piece by piece, and returns their checksum.
std::string scan_file(const Storage& storage, const std::string& name, std::uint64_t size,
                      const PieceHandler& each_piece = {});

enum class Depth {
  /// Reads only the files that are small, or were written to since the save.
  changed,
  all,
};

// These throw Damaged, and name the file.

void check_file(const Storage& storage, const Found& found, const std::string& name, Depth depth,
                const PieceHandler& each_piece = {});
/// Checks share number `share` of `shares`, which together are every file.
void check_files(const Storage& storage, const Found& found, Depth depth, int share = 0,
                 int shares = 1);
/// The whole of a file of at most kMaxJsonBytes.
std::string read_checked(const Storage& storage, const Found& found, const std::string& name);

}  // namespace rankwise::checkpoint
