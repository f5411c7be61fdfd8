#include "store/messages.h"

#include "net/codec.h"

namespace rankwise::store {
namespace {

RoundId read_round(Decoder& decoder) {
  return {.members = decoder.read<std::vector<int>>(), .sequence = decoder.read<std::uint64_t>()};
}

template <class Enum>
Enum read_enum(Decoder& decoder, Enum last) {
  const auto value = decoder.read<Enum>();
  if (value > last) throw PeerError("a message is of an unknown kind");
  return value;
}

}  // namespace

std::string encode(const Request& request) {
  return pack(request.verb, request.round.members, request.round.sequence, request.call,
              request.value, static_cast<std::uint8_t>(request.wants_result));
}

std::string encode(const Reply& reply) {
  return pack(reply.status, reply.round.members, reply.round.sequence, reply.body);
}

Request decode_request(std::string_view message) {
  Decoder decoder(message);
  return {read_enum(decoder, Verb::deal), read_round(decoder), decoder.read<std::string_view>(),
          decoder.read<std::string_view>(), decoder.read<std::uint8_t>() != 0};
}

Reply decode_reply(std::string_view message) {
  Decoder decoder(message);
  return {read_enum(decoder, Status::misused), read_round(decoder),
          decoder.read<std::string_view>()};
}

}  // namespace rankwise::store
