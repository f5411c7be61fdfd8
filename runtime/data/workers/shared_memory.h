#pragma once

#include <cstddef>
#include <utility>

#include "base/fd.h"

/// Shared memory that has no name, so that nothing can be left behind, and that does not count
/// against the size of /dev/shm.
namespace rankwise::data {

Fd make_shared_memory(std::size_t bytes);
void resize_shared_memory(const Fd& memory, std::size_t bytes);

/// The start of some shared memory, readable and writable. It outlives the descriptor.
class Mapping {
 public:
  Mapping(const Fd& memory, std::size_t bytes);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Maps more of the memory, perhaps at another address.
  void grow(std::size_t bytes);

 private:
  std::byte* data_;
  std::size_t size_;
};

}  // namespace rankwise::data
