#include <cstdint>
#include <sstream>

#include "agent/coordinator/coordinator.h"

// One message a line, from each of two agents in turn, into a running coordinator.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise::agent;
  Time now(std::chrono::hours(1));
  Coordinator coordinator({.nnodes = 2, .restart = {.limit = 2, .hang_timeout = Seconds(3)}}, now);
  for (const int node : {0, 1}) coordinator.join(MemberId{node}, {node, 2, 2}, now);
  std::istringstream lines(std::string(reinterpret_cast<const char*>(data), size));
  int node = 0;
  for (std::string line; std::getline(lines, line); node = 1 - node) {
    try {
      coordinator.receive(MemberId{node}, decode_to_coordinator(line, now), now);
    } catch (const rankwise::Error&) {
      try {
        decode_to_agent(line, now);
      } catch (const rankwise::Error&) {
        continue;
      }
    }
    coordinator.advance(now += std::chrono::seconds(1));
    // Whatever one agent says, the others must be able to read what follows from it.
    for (const Outgoing& sent : coordinator.take_outgoing()) {
      decode_to_agent(encode(sent.message, now), now);
    }
  }
  return 0;
}
