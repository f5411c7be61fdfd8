#include <cstdint>
#include <cstdlib>

#include "protocol/roster.h"
#include "rankwise/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise::protocol;
  try {
    const Handover handover = decode_handover({reinterpret_cast<const char*>(data), size});
    if (decode_handover(encode_handover(handover)) != handover) std::abort();
    handover.roster.lists(handover.roster.member_at(0), 4);
  } catch (const rankwise::ConfigError&) {
    return 0;
  }
  return 0;
}
