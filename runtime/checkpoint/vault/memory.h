#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/fd.h"
#include "storage/storage.h"

namespace rankwise::checkpoint::vault {

/// All of a file in memory, as long as it was when this was made. Failures throw Error.
class Mapping {
 public:
  enum class Pages : std::uint8_t { at_once, when_touched };

  explicit Mapping(const Fd& file, Pages pages = Pages::at_once);

  storage::MutableBytes bytes() const { return bytes_; }
  storage::MutableBytes range(std::uint64_t offset, std::uint64_t size) const;

 private:
  struct Unmap {
    std::size_t size;
    void operator()(void* address) const;
  };

  std::unique_ptr<void, Unmap> reserved_;
  storage::MutableBytes bytes_;
};

/// Gives the file its pages now, so that a lack of them is an error and not a signal later.
void grow(const Fd& file, std::uint64_t bytes);

struct Room {
  std::uint64_t free = 0, limit = 0;
};
/// Under the tightest of the machine's and this process's cgroups' limits. Page cache counts as
/// free. `root` is for tests.
Room memory_room(const std::string& root = "");

}  // namespace rankwise::checkpoint::vault
