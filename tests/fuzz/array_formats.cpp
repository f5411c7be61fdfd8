// The parsers of .npy, IDX, llm.c and Megatron files, and gzip. A layout must lie within its file.
#include <cstdlib>

#include "data/sources/formats.h"

namespace {

using namespace rankwise::sources;

void parse_any(std::string_view file) {
  if (file.starts_with("MMIDIDX")) {
    parse_megatron_index(file);
    return;
  }
  const ArrayLayout layout = is_npy(file)   ? parse_npy(file)
                             : is_idx(file) ? parse_idx(file)
                                            : parse_llmc(file);
  std::uint64_t bytes = size_of(layout.dtype);
  for (const std::uint64_t length : layout.shape) bytes *= length;
  if (layout.offset > file.size() || bytes != file.size() - layout.offset) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  try {
    parse_any(is_gzip(file) ? std::string_view(gunzip(file, 1 << 20)) : file);
    return 0;
  } catch (const rankwise::DataError&) {
    return 0;
  }
}
