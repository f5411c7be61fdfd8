#include <sys/socket.h>

#include <cstdint>
#include <cstdlib>

#include "agent/cache/transfer.h"
#include "agent/code/exchange.h"
#include "base/system.h"
#include "net/socket.h"
#include "rankwise/error.h"

// What another pod sends when caches or code change hands, at each end that reads.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise;
  namespace fs = std::filesystem;
  static const fs::path root = fs::temp_directory_path() / ("fuzz-" + random_name());
  const auto feed = [&](const auto& read) {
    auto [sender, receiver] = local_socket_pair();
    if (::write(sender.get(), data, size) < 0) return;
    ::shutdown(sender.get(), SHUT_WR);
    Channel channel(std::move(receiver), 4096);
    try {
      read(channel);
    } catch (const Error&) {
      return;
    }
  };
  fs::create_directories(root / "cache");
  agent::CodeShelf shelf;
  feed([&](Channel& channel) { agent::serve_code(channel, shelf); });
  feed([&](Channel& channel) { agent::fetch_cache(channel, root / "cache", "ours", ""); });
  feed([&](Channel& channel) { agent::serve_cache(channel, root / "cache", "ours"); });
  fs::remove_all(root / "cache");
  if (!fs::remove(root)) std::abort();  // or it throws, for a file outside the cache
  return 0;
}
