#include "checkpoint/format/tensor.h"

#include <algorithm>
#include <array>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::checkpoint {
namespace {

struct StoredType {
  std::string_view name, stored;
  std::size_t bytes;
};

constexpr auto kStoredTypes = std::to_array<StoredType>({
    {"bool", "BOOL", 1},
    {"uint8", "U8", 1},
    {"int8", "I8", 1},
    {"float8_e4m3fn", "F8_E4M3", 1},
    {"float8_e5m2", "F8_E5M2", 1},
    {"uint16", "U16", 2},
    {"int16", "I16", 2},
    {"float16", "F16", 2},
    {"bfloat16", "BF16", 2},
    {"uint32", "U32", 4},
    {"int32", "I32", 4},
    {"float32", "F32", 4},
    {"uint64", "U64", 8},
    {"int64", "I64", 8},
    {"float64", "F64", 8},
});

}  // namespace

std::uint64_t element_count(const Shape& shape) {
  // Leaves room to multiply by the size of an element.
  constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 56;
  std::uint64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kMaxCount) {
      throw ConfigError("a tensor's shape is out of range");
    }
  }
  return count;
}

Box intersect(const Box& a, const Box& b) {
  Box common = a;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    common.offset[axis] = std::max(a.offset[axis], b.offset[axis]);
    const std::int64_t end =
        std::min(a.offset[axis] + a.shape[axis], b.offset[axis] + b.shape[axis]);
    common.shape[axis] = std::max<std::int64_t>(end - common.offset[axis], 0);
  }
  return common;
}

TensorInfo as_stored(TensorInfo tensor, std::int64_t item_bytes) {
  const auto* type =
      std::ranges::find(kStoredTypes, std::string_view(tensor.dtype), &StoredType::name);
  tensor.dtype = type != kStoredTypes.end() ? type->stored : "U8";
  if (type == kStoredTypes.end()) {
    tensor.shape.push_back(item_bytes);
    tensor.box.shape.push_back(item_bytes);
    tensor.box.offset.push_back(0);
  }
  return tensor;
}

std::size_t element_bytes(std::string_view stored) {
  const auto* type = std::ranges::find(kStoredTypes, stored, &StoredType::stored);
  if (type == kStoredTypes.end()) throw ConfigError(strformat("unknown dtype {:.20}", stored));
  return type->bytes;
}

}  // namespace rankwise::checkpoint
