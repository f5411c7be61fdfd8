#include "store/messages.h"

#include "net/codec.h"

namespace rankwise::store {
namespace {

void write_round(Writer& writer, const RoundId& round) {
  writer.number(round.sequence).number(static_cast<std::uint32_t>(round.members.size()));
  for (const int member : round.members) writer.number(member);
}

RoundId read_round(Reader& reader) {
  RoundId round{.sequence = reader.number<std::uint64_t>()};
  for (auto left = reader.number<std::uint32_t>(); left > 0; --left) {
    round.members.push_back(reader.number<int>());
  }
  return round;
}

template <class Enum>
Enum read_enum(Reader& reader, Enum last) {
  const auto value = reader.number<Enum>();
  if (value > last) throw PeerError("a message is of an unknown kind");
  return value;
}

}  // namespace

std::string encode(const Request& request) {
  Writer writer;
  write_round(writer.number(request.verb), request.round);
  return writer.text(request.call).text(request.value).take();
}

std::string encode(const Reply& reply) {
  Writer writer;
  write_round(writer.number(reply.status), reply.round);
  return writer.text(reply.body).take();
}

Request decode_request(std::string_view message) {
  Reader reader(message);
  return {read_enum(reader, Verb::working), read_round(reader), reader.text(), reader.text()};
}

Reply decode_reply(std::string_view message) {
  Reader reader(message);
  return {read_enum(reader, Status::misused), read_round(reader), reader.text()};
}

}  // namespace rankwise::store
