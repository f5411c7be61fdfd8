#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/strformat.h"
#include "rankwise/dtype.h"
#include "rankwise/error.h"

/// Pure parsers over a whole file's bytes. Each checks the layout that it returns against the size
/// of the file, and throws a DataError with the cause; the caller adds the file's name.
namespace rankwise::sources {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t kMaxDimensions = 32;

/// Where an array lies in its file.
struct ArrayLayout {
  DType dtype = DType::uint8;
  std::vector<std::uint64_t> shape;
  std::uint64_t offset = 0;
  bool big_endian = false;
  bool fortran_order = false;
};

bool is_npy(std::string_view file);
ArrayLayout parse_npy(std::string_view file);

/// IDX is the format of MNIST and its relatives. It is unrelated to Megatron's `.idx`.
bool is_idx(std::string_view file);
ArrayLayout parse_idx(std::string_view file);

bool is_llmc(std::string_view file);
ArrayLayout parse_llmc(std::string_view file);

ArrayLayout parse_raw(std::string_view file, DType dtype);

/// Checks every entry of a Megatron index, and returns the layout of its `.bin` file.
ArrayLayout parse_megatron_index(std::string_view index);

bool is_gzip(std::string_view file);
std::string gunzip(std::string_view file, std::size_t max_bytes);

/// Throws unless the array ends exactly where the file does.
void require_size(const ArrayLayout& layout, std::uint64_t file_size);

/// The start of `bytes`, fit for a message.
std::string printable(std::string_view bytes);

template <class... Args>
[[noreturn]] void malformed(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw DataError(strformat(format, arguments...));
}

/// The little-endian value at `offset`, at any alignment.
template <class T>
T load(std::string_view file, std::uint64_t offset) {
  if (offset > file.size() || file.size() - offset < sizeof(T)) {
    malformed("is truncated: it ends at byte {}, inside its header", file.size());
  }
  T value;
  std::memcpy(&value, file.data() + offset, sizeof(T));
  return value;
}

}  // namespace rankwise::sources
