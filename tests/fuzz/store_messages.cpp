// Everything that the store and its clients read from each other.
#include <cstdint>
#include <string_view>

#include "base/config_formats.h"
#include "net/codec.h"
#include "store/handshake.h"
#include "store/rounds.h"

namespace {

using namespace rankwise::store;

// Events of a job of four ranks: a byte for the rank, then a request, or nothing if it leaves.
void replay_events(std::string_view bytes) {
  Rounds rounds(4, [](int, const Message& message) { decode_reply(*message); });
  for (rankwise::Decoder decoder(bytes); !decoder.empty();) {
    const int rank = decoder.read<std::uint8_t>() % 4;
    if (const auto request = decoder.read<std::string_view>(); request.empty()) {
      rounds.rank_left(rank);
    } else {
      rounds.handle(rank, decode_request(request));
    }
  }
}

void tolerate_refusal(auto read) {
  try {
    read();
  } catch (const rankwise::Error&) {  // NOLINT(bugprone-empty-catch): refusing is right
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  tolerate_refusal([&] { judge(decode_credentials(bytes), {0, 4, 0, "secret"}, true); });
  tolerate_refusal([&] { decode_admission(bytes); });
  tolerate_refusal([&] { decode_reply(bytes); });
  tolerate_refusal([&] { rankwise::to_bytes(rankwise::config_from_bytes(bytes)); });
  tolerate_refusal([&] { replay_events(bytes); });
  return 0;
}
