#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "data/sources/formats.h"

namespace rankwise::sources {
namespace {

constexpr std::size_t kChunkBytes = 1 << 18;
constexpr int kGzipWindowBits = 16 + MAX_WBITS;
constexpr std::size_t kBestRatio = 1032;

/// The trailer's size, which saves growing the output. It is only a hint, as it may be damaged.
std::size_t likely_size(std::string_view file) {
  if (file.size() < 4) return 0;
  return std::min<std::size_t>(load<std::uint32_t>(file, file.size() - 4),
                               file.size() * kBestRatio);
}

}  // namespace

bool is_gzip(std::string_view file) { return file.starts_with("\x1f\x8b"); }

std::string gunzip(std::string_view file, std::size_t max_bytes) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  std::string output;
  output.reserve(std::min(likely_size(file), max_bytes));
  std::string chunk(kChunkBytes, '\0');
  while (true) {
    const std::size_t offered = std::min(file.size(), kChunkBytes);
    stream.next_in = reinterpret_cast<const Bytef*>(file.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = kChunkBytes;
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) malformed("is truncated: its gzip stream does not end");
    if (status != Z_OK && status != Z_STREAM_END) {
      malformed("has a damaged gzip stream: {}",
                stream.msg != nullptr ? stream.msg : zError(status));
    }
    const std::size_t made = kChunkBytes - stream.avail_out;
    if (output.size() + made > max_bytes) {
      malformed("inflates to over {} bytes; decompress it, so that it can be mapped", max_bytes);
    }
    output.append(chunk, 0, made);
    file.remove_prefix(offered - stream.avail_in);
    if (status != Z_STREAM_END) continue;
    // Several streams may follow one another, and then padding.
    if (file.find_first_not_of('\0') == std::string_view::npos) return output;
    inflateReset(&stream);
  }
}

}  // namespace rankwise::sources
