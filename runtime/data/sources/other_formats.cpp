#include "data/sources/other_formats.h"

#include <algorithm>

#include "data/sources/formats.h"

namespace rankwise::sources {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kDecompress = "decompress it, so that it can be mapped";
constexpr std::string_view kConvert = "load it with its own library, and write it with numpy.save";

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  OtherFormat format;
};

constexpr Signature kSignatures[] = {
    {0, "\x1f\x8b\x08\x00"sv, {"compressed with gzip", kDecompress}},
    {0, "\x1f\x8b\x08\x04", {"compressed with gzip", kDecompress}},
    {0, "\x1f\x8b\x08\x08", {"compressed with gzip", kDecompress}},
    {0, "\xfd\x37zXZ\0"sv, {"compressed with xz", kDecompress}},
    {4, "1AY&SY", {"compressed with bzip2", kDecompress}},
    {0, "\x28\xb5\x2f\xfd", {"compressed with zstd", kDecompress}},
    {0, "\x04\x22\x4d\x18", {"compressed with lz4", kDecompress}},
    {0, "PK\x03\x04", {"a zip archive, as .npz and .pt files are", kConvert}},
    {0, "PAR1", {"a Parquet file", kConvert}},
    {0, "ARROW1", {"an Arrow file", kConvert}},
    {0, "\x89HDF\r\n\x1a\n", {"an HDF5 file", kConvert}},
    {0, "\x80\x02\x8a\x0a\x6c\xfc", {"a file of torch.save", kConvert}},
    {0, "SQLite format 3", {"an SQLite database", kConvert}},
    {0, "version https://git-lfs", {"a Git LFS pointer", "fetch the file with git lfs pull"}},
};

// These two begin with a length, which says more than their few fixed bytes.
bool is_safetensors(std::string_view file) {
  return file.size() > 10 && file.substr(8, 2) == "{\"" &&
         load<std::uint64_t>(file, 0) < file.size();
}

bool is_pickle(std::string_view file) {
  return (file.starts_with("\x80\x04\x95") || file.starts_with("\x80\x05\x95")) &&
         file.size() > 11 && load<std::uint64_t>(file, 3) < file.size() && file.ends_with('.');
}

// As Hugging Face's datasets keep them: framed, and ended by a frame of no length.
bool is_arrow_stream(std::string_view file) {
  return file.size() > 16 && file.starts_with("\xff\xff\xff\xff") &&
         file.ends_with("\xff\xff\xff\xff\0\0\0\0"sv);
}

}  // namespace

std::optional<OtherFormat> recognise_format(std::string_view file) {
  for (const auto& [offset, bytes, format] : kSignatures) {
    if (file.size() > offset && file.substr(offset).starts_with(bytes)) return format;
  }
  if (is_safetensors(file)) return {{"a safetensors file", kConvert}};
  if (is_pickle(file)) return {{"a pickle", kConvert}};
  if (is_arrow_stream(file)) return {{"an Arrow file", kConvert}};
  return std::nullopt;
}

void refuse_other_format(std::string_view file) {
  if (const auto format = recognise_format(file))
    malformed("is {}; {}", format->name, format->way_out);
}

bool is_text(std::string_view file) {
  const std::string_view start = file.substr(0, 4096);
  const auto is_control = [](unsigned char c) {
    return c < ' ' && c != '\t' && c != '\n' && c != '\r';
  };
  if (start.size() < 8 || std::ranges::any_of(start, is_control)) return false;
  // Tokens would hardly go this far without a small byte, whatever the encoding of the text.
  if (start.size() >= 256) return std::ranges::count(start, start[0]) < std::ssize(start) / 2;
  return start.find_first_of(" \n") != std::string_view::npos &&
         std::ranges::count_if(start, [](unsigned char c) { return c > '~'; }) <
             std::ssize(start) / 8;
}

}  // namespace rankwise::sources
