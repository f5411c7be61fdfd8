#include <cstdlib>

#include "random/tracker.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const auto state = rankwise::Config::parse({reinterpret_cast<const char*>(data), size});
    rankwise::Tracker first;
    rankwise::Tracker second;
    first.load(state);
    second.load(first.save());
    if (first.save() != second.save() || first.current()() != second.current()()) std::abort();
    first.reseed(state, size);
  } catch (const rankwise::ConfigError&) {
    return 0;
  }
  return 0;
}
