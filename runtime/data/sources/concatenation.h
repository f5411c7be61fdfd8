#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::sources {

/// A sample's place: which of a dataset's parts holds it, and its index there.
struct Place {
  std::size_t part;
  std::uint64_t index;
};

inline void require_index(std::uint64_t index, std::uint64_t size) {
  if (index >= size) {
    throw DataError(strformat("there is no sample {} in a dataset of {}", index, size));
  }
}

/// Numbers the samples of several parts one after another.
class Concatenation {
 public:
  void append(std::uint64_t samples) { starts_.push_back(size() + samples); }
  std::uint64_t size() const { return starts_.back(); }

  Place locate(std::uint64_t index) const {
    require_index(index, size());
    const auto start = std::ranges::upper_bound(starts_, index) - 1;
    return {static_cast<std::size_t>(start - starts_.begin()), index - *start};
  }

 private:
  std::vector<std::uint64_t> starts_{0};
};

}  // namespace rankwise::sources
