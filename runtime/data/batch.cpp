#include "rankwise/batch.h"

#include <algorithm>

#include "data/describe.h"
#include "data/limits.h"

namespace rankwise {
namespace {

std::size_t count_bytes(std::string_view name, DType dtype, const Shape& shape) {
  std::size_t bytes = size_of(dtype);
  for (const std::size_t length : shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes) || bytes > data::kMaxArrayBytes) {
      throw DataError(strformat("array \"{}\" is {}, which is over the limit of 1 TiB", name,
                                data::describe_array(dtype, shape)));
    }
  }
  return bytes;
}

}  // namespace

void Array::require(DType expected) const {
  if (dtype != expected) {
    throw DataError(
        strformat("array \"{}\" holds {}, not {}", name, name_of(dtype), name_of(expected)));
  }
}

bool Arrays::contains(std::string_view name) const {
  return std::ranges::find(arrays_, name, &Array::name) != arrays_.end();
}

const Array& Arrays::array(std::string_view name) const {
  const auto found = std::ranges::find(arrays_, name, &Array::name);
  if (found != arrays_.end()) return *found;
  std::string names;
  for (const Array& array : arrays_) names += (names.empty() ? "" : ", ") + array.name;
  throw DataError(strformat("there is no array \"{}\", only [{}]", name, names));
}

std::span<std::byte> ArrayWriter::add(std::string name, DType dtype, Shape shape) {
  if (!name.empty() && contains(name)) {
    throw DataError(strformat("array \"{}\" was added twice", name));
  }
  const std::size_t size = count_bytes(name, dtype, shape);
  const std::span bytes(allocate(size), size);
  arrays_.push_back({std::move(name), dtype, std::move(shape), bytes});
  return bytes;
}

void ArrayWriter::add_copy(std::string name, DType dtype, Shape shape,
                           std::span<const std::byte> bytes) {
  if (count_bytes(name, dtype, shape) != bytes.size()) {
    throw DataError(strformat("array \"{}\" is {}, but was given {} values", name,
                              data::describe_array(dtype, shape), bytes.size() / size_of(dtype)));
  }
  // Not std::ranges::copy, which goes byte by byte in GCC 12.
  std::copy_n(bytes.data(), bytes.size(), add(std::move(name), dtype, std::move(shape)).data());
}

std::byte* Sample::allocate(std::size_t bytes) {
  return storage_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
}

}  // namespace rankwise
