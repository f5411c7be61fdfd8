#pragma once

#include <cstddef>
#include <ranges>
#include <type_traits>

#include "rankwise/dtype.h"

namespace rankwise {

/// A view of contiguous elements, made from a vector, an array or a span. For 16-bit floats, give
/// the type: `Buffer(pointer, count, DType::bfloat16)`.
template <class Void>
struct BasicBuffer {
  BasicBuffer(Void* data, std::size_t count, DType dtype)
      : data(data), count(count), dtype(dtype) {}

  template <std::ranges::contiguous_range Range>
    requires requires(Range& range, Void* pointer) { pointer = std::ranges::data(range); } &&
             (std::is_const_v<Void> || std::ranges::borrowed_range<Range>)
  BasicBuffer(Range&& range)
      : BasicBuffer(std::ranges::data(range), std::ranges::size(range),
                    dtype_of<std::ranges::range_value_t<Range>>()) {}

  std::size_t bytes() const { return count * size_of(dtype); }

  Void* data;
  std::size_t count;
  DType dtype;
};
using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

}  // namespace rankwise
