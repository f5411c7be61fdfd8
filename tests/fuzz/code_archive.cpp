#include <zlib.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "protocol/archive.h"
#include "rankwise/error.h"

// The input is compressed here, or hardly any would get past the checksum.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string packed(::compressBound(size) + 64, '\0');
  std::string plain(reinterpret_cast<const char*>(data), size);
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_in = static_cast<uInt>(size),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  ::deflateInit2(&stream, 0, Z_DEFLATED, MAX_WBITS + 16, 1, Z_DEFAULT_STRATEGY);
  ::deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  ::deflateEnd(&stream);
  for (const std::string* bytes : {&plain, &packed}) {
    try {
      const rankwise::protocol::Archive archive(*bytes);
      for (const auto& entry : archive.entries()) {
        const std::filesystem::path path =
            (std::filesystem::path("/in") / entry.path).lexically_normal();
        if (!path.native().starts_with("/in/")) std::abort();
      }
    } catch (const rankwise::ConfigError&) {
      continue;
    }
  }
  return 0;
}
