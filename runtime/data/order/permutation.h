#pragma once

#include <cstdint>

namespace rankwise::data {

/// A pseudo-random permutation of [0, size) that needs no table: a Feistel network on the next
/// power of two, applied again until its result is in range. Stored states depend on its values.
class Permutation {
 public:
  Permutation(std::uint64_t size, std::uint64_t key);

  /// `position` must be below the size.
  std::uint64_t operator()(std::uint64_t position) const;

 private:
  std::uint64_t encrypt(std::uint64_t value) const;

  std::uint64_t size_;
  std::uint64_t key_;
  int bits_;
  int round_pairs_;
};

}  // namespace rankwise::data
