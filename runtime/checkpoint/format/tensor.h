#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise::checkpoint {

using Shape = std::vector<std::int64_t>;

/// A block of a tensor's elements. In memory and in files they follow each other in C order.
struct Box {
  Shape offset;
  Shape shape;

  static Box whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
  auto operator<=>(const Box&) const = default;
};

/// Throws ConfigError for a negative size, or a product that overflows.
std::uint64_t element_count(const Shape& shape);
/// It has no elements if they have none in common.
Box intersect(const Box& a, const Box& b);

/// How a rank's tensor relates to those of that name on other ranks.
enum class Sharing {
  /// Not at all, so that it cannot be resized.
  own,
  /// The rank's own, but after a resize the first replica's will do.
  buffer,
  /// Expected to be equal on all data-parallel replicas. Each save checks that.
  replicated,
  /// A box of one tensor, which no other rank holds.
  shard,
  /// A box that other ranks may hold too.
  replicated_shard,
};

struct TensorInfo {
  std::string name;
  /// As safetensors spells it, such as "F32".
  std::string dtype;
  /// Of the whole tensor.
  Shape shape;
  /// What this rank holds.
  Box box;
  Sharing sharing = Sharing::own;

  bool is_sharded() const {
    return sharing == Sharing::shard || sharing == Sharing::replicated_shard;
  }
};

/// From a `dtype` as NumPy or torch names it. A type that safetensors lacks becomes bytes, along
/// one more axis.
TensorInfo as_stored(TensorInfo tensor, std::int64_t item_bytes);
/// Throws ConfigError for a type that `as_stored` never gives.
std::size_t element_bytes(std::string_view stored);

}  // namespace rankwise::checkpoint
