// Every sample of a shard that could be indexed must be readable, and lie within the file.
#include <cstdlib>

#include "data/sources/tar.h"
#include "rankwise/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise::sources;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  std::vector<std::uint64_t> starts;
  try {
    starts = index_tar_samples(file);
  } catch (const rankwise::DataError&) {
    return 0;
  }
  for (const std::uint64_t start : starts) {
    for (const TarMember& field : read_tar_sample(file, start).fields) {
      if (field.data.begin() < file.begin() || field.data.end() > file.end()) std::abort();
    }
  }
  return 0;
}
