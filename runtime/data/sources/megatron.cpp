#include "data/sources/formats.h"

namespace rankwise::sources {
namespace {

constexpr std::string_view kMagic("MMIDIDX\0\0", 9);
constexpr std::uint64_t kHeaderBytes = 34;

DType megatron_dtype(int code) {
  switch (code) {
    case 1: return DType::uint8;
    case 2: return DType::int8;
    case 3: return DType::int16;
    case 4: return DType::int32;
    case 5: return DType::int64;
    case 6: return DType::float64;
    case 7: return DType::float32;
    case 8: return DType::uint16;
    default: malformed("has the unknown dtype code {}", code);
  }
}

void require_index_size(std::uint64_t size, std::uint64_t sequences, std::uint64_t bounds) {
  const std::uint64_t expected = kHeaderBytes + 12 * sequences + 8 * bounds;
  if (sequences > size || bounds > size || size < expected) {
    malformed("is truncated: {} bytes cannot hold {} sequences and {} document bounds", size,
              sequences, bounds);
  }
  // A multimodal index ends with one more byte for each sequence.
  if (size != expected && size != expected + sequences) {
    malformed("is too long: it has {} bytes, but should have {}", size, expected);
  }
}

/// Windows are cut from the `.bin` file as one stream, so the sequences must lie end to end.
std::uint64_t count_tokens(std::string_view index, std::uint64_t sequences, DType dtype) {
  const std::uint64_t offsets = kHeaderBytes + 4 * sequences;
  const std::uint64_t token_bytes = size_of(dtype);
  std::uint64_t tokens = 0;
  for (std::uint64_t i = 0; i < sequences; ++i) {
    const auto length = load<std::int32_t>(index, kHeaderBytes + 4 * i);
    const auto offset = load<std::int64_t>(index, offsets + 8 * i);
    if (length < 0) malformed("gives sequence {} the negative length {}", i, length);
    if (offset < 0) malformed("gives sequence {} the negative offset {}", i, offset);
    if (static_cast<std::uint64_t>(offset) != tokens * token_bytes) {
      malformed("puts sequence {} at byte {}, but those before it end at byte {}", i, offset,
                tokens * token_bytes);
    }
    tokens += length;
  }
  return tokens;
}

void check_documents(std::string_view index, std::uint64_t sequences, std::uint64_t bounds) {
  std::int64_t previous = 0;
  for (std::uint64_t i = 0; i < bounds; ++i) {
    const auto bound = load<std::int64_t>(index, kHeaderBytes + 12 * sequences + 8 * i);
    if (bound < previous || static_cast<std::uint64_t>(bound) > sequences) {
      malformed("starts document {} at sequence {}; it must be from {} to {}", i, bound, previous,
                sequences);
    }
    previous = bound;
  }
}

}  // namespace

ArrayLayout parse_megatron_index(std::string_view index) {
  if (!index.starts_with(kMagic)) malformed("does not start with Megatron's magic string MMIDIDX");
  const auto version = load<std::uint64_t>(index, 9);
  if (version != 1) malformed("has Megatron index version {}; only 1 can be read", version);
  const DType dtype = megatron_dtype(load<std::uint8_t>(index, 17));
  const auto sequences = load<std::uint64_t>(index, 18);
  const auto bounds = load<std::uint64_t>(index, 26);
  require_index_size(index.size(), sequences, bounds);
  check_documents(index, sequences, bounds);
  return {.dtype = dtype, .shape = {count_tokens(index, sequences, dtype)}};
}

}  // namespace rankwise::sources
