#include "data/sources/formats.h"

#include <algorithm>
#include <limits>

namespace rankwise::sources {
namespace {

constexpr std::int32_t kLlmcGpt2Magic = 20240520;
constexpr std::int32_t kLlmcLlamaMagic = 20240801;
constexpr std::uint64_t kLlmcHeaderBytes = 1024;

DType idx_dtype(std::uint8_t code) {
  switch (code) {
    case 0x08: return DType::uint8;
    case 0x09: return DType::int8;
    case 0x0B: return DType::int16;
    case 0x0C: return DType::int32;
    case 0x0D: return DType::float32;
    case 0x0E: return DType::float64;
    default: malformed("has the unknown IDX element type {:#04x}", code);
  }
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::string text(bytes.substr(0, 100));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

void require_size(const ArrayLayout& layout, std::uint64_t file_size) {
  auto bytes = static_cast<std::int64_t>(size_of(layout.dtype));
  for (const std::uint64_t length : layout.shape) {
    // An empty dimension must not hide an overflow in the others.
    if (__builtin_mul_overflow(bytes, std::max<std::uint64_t>(length, 1), &bytes)) {
      malformed("describes an array of more than {} bytes",
                std::numeric_limits<std::int64_t>::max());
    }
  }
  if (std::ranges::count(layout.shape, 0) > 0) bytes = 0;
  const std::uint64_t expected = layout.offset + bytes;
  if (file_size < expected) {
    malformed("is truncated: it has {} bytes, but should have {}", file_size, expected);
  }
  if (file_size > expected) {
    malformed("is too long: it has {} bytes, but should have {}", file_size, expected);
  }
}

bool is_idx(std::string_view file) { return file.starts_with(std::string_view("\0\0", 2)); }

ArrayLayout parse_idx(std::string_view file) {
  ArrayLayout layout{.dtype = idx_dtype(load<std::uint8_t>(file, 2)), .big_endian = true};
  const std::size_t dimensions = load<std::uint8_t>(file, 3);
  if (dimensions > kMaxDimensions) {
    malformed("has {} dimensions; the limit is {}", dimensions, kMaxDimensions);
  }
  for (std::size_t i = 0; i < dimensions; ++i) {
    layout.shape.push_back(__builtin_bswap32(load<std::uint32_t>(file, 4 + 4 * i)));
  }
  layout.offset = 4 + 4 * dimensions;
  require_size(layout, file.size());
  return layout;
}

bool is_llmc(std::string_view file) {
  if (file.size() < sizeof(std::int32_t)) return false;
  const auto magic = load<std::int32_t>(file, 0);
  return magic == kLlmcGpt2Magic || magic == kLlmcLlamaMagic;
}

ArrayLayout parse_llmc(std::string_view file) {
  if (!is_llmc(file)) malformed("does not start with llm.c's magic number");
  const bool gpt2 = load<std::int32_t>(file, 0) == kLlmcGpt2Magic;
  const auto version = load<std::int32_t>(file, 4);
  const int known_version = gpt2 ? 1 : 7;
  if (version != known_version) {
    malformed("has llm.c version {}; its magic number goes with {}", version, known_version);
  }
  const auto tokens = load<std::int32_t>(file, 8);
  if (tokens < 0) malformed("has the negative token count {}", tokens);
  ArrayLayout layout{.dtype = gpt2 ? DType::uint16 : DType::uint32,
                     .shape = {static_cast<std::uint64_t>(tokens)},
                     .offset = kLlmcHeaderBytes};
  require_size(layout, file.size());
  return layout;
}

ArrayLayout parse_raw(std::string_view file, DType dtype) {
  if (file.size() % size_of(dtype) != 0) {
    malformed("is truncated or is not {}: its {} bytes are no multiple of {}", name_of(dtype),
              file.size(), size_of(dtype));
  }
  return {.dtype = dtype, .shape = {file.size() / size_of(dtype)}};
}

}  // namespace rankwise::sources
