#include "protocol/report.h"

#include <cstdint>
#include <cstdlib>

#include "base/text.h"

// A termination message, which a pod may fill with anything.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise;
  using namespace rankwise::protocol;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string tail = harmless_tail(text, 64);
  if (tail.size() > 64 || harmless_tail(tail, 64) != tail) std::abort();
  const std::optional<Report> report = decode_report(text);
  if (report && !decode_report(encode_report(*report, 256 + size % 512))) std::abort();
  return 0;
}
