#include <cstdint>
#include <cstdlib>

#include "agent/frameworks/torch.h"
#include "agent/output/transcript.h"
#include "protocol/report_json.h"

// What the agent reads into a rank's or a launcher's output.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise::agent;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  Transcript transcript;
  for (std::size_t at = 0; at < size; at += 23) transcript.append(text.substr(at, 23), Time());
  transcript.blames_peer(Time());
  if (transcript.log_tail().size() > rankwise::protocol::kMaxLogTailBytes) std::abort();
  if (const auto inner = inner_failure(text); inner && inner->rank < 0) std::abort();
  python_stack(text);
  return 0;
}
