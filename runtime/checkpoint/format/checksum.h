#pragma once

#include <memory>
#include <string>

#include "storage/storage.h"

namespace rankwise::checkpoint {

/// XXH3 of 64 bits, as `xxhsum -H3` prints it.
class Checksum {
 public:
  Checksum();
  ~Checksum();

  void add(storage::Bytes bytes);
  std::string text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string checksum_of(storage::Bytes bytes);
inline std::string checksum_of(std::string_view text) {
  return checksum_of(storage::bytes_of(text));
}

/// Reads the bytes from memory once for both, and so takes about as long as the copy alone.
std::string copy_with_checksum(std::byte* to, storage::Bytes from);

}  // namespace rankwise::checkpoint
