#include "net/channel.h"

#include <cstdint>

#include "net/socket.h"
#include "rankwise/config.h"

// Framing, and the JSON inside each frame.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  auto [sender, receiver] = rankwise::local_socket_pair();
  if (::write(sender.get(), data, size) < 0) return 0;
  sender.reset();
  rankwise::Channel channel(std::move(receiver), 4096);
  try {
    while (true) {
      const std::string once = rankwise::Config::parse(channel.receive()).dump();
      if (rankwise::Config::parse(once).dump() != once) std::abort();
    }
  } catch (const rankwise::Error&) {
    return 0;
  }
}
