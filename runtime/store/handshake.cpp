#include "store/handshake.h"

#include "base/secret.h"
#include "base/strformat.h"
#include "net/codec.h"

namespace rankwise::store {
namespace {

constexpr std::string_view kProtocol = "rankwise-store/1";

Reader after_protocol(std::string_view message) {
  Reader reader(message);
  if (reader.text() != kProtocol) {
    throw PeerError(strformat("the other side does not speak {}", kProtocol));
  }
  return reader;
}

}  // namespace

std::string encode(const Credentials& credentials) {
  Writer writer;
  writer.text(kProtocol).number(credentials.rank).number(credentials.world_size);
  return writer.number(credentials.attempt).text(credentials.token).take();
}

std::string encode(const Admission& admission) {
  return Writer().text(kProtocol).number(admission.answer).text(admission.reason).take();
}

Credentials decode_credentials(std::string_view message) {
  Reader reader = after_protocol(message);
  return {reader.number<int>(), reader.number<int>(), reader.number<int>(),
          std::string(reader.text())};
}

Admission decode_admission(std::string_view message) {
  Reader reader = after_protocol(message);
  return {reader.number<Admission::Answer>(), std::string(reader.text())};
}

Admission judge(const Credentials& client, const Credentials& host) {
  using enum Admission::Answer;
  // Stale DNS can lead a new set of pods to the old store.
  const auto refusal = client.attempt > host.attempt ? later : never;
  if (!matches_secret(client.token, host.token)) {
    return {refusal,
            "RANKWISE_TOKEN is not that of rank 0, or another launch or Slurm step has this port"};
  }
  if (client.attempt != host.attempt) {
    return {refusal, strformat("it is of attempt {}, and rank 0 of attempt {}", client.attempt,
                               host.attempt)};
  }
  if (client.world_size != host.world_size || client.rank < 0 || client.rank >= host.world_size) {
    return {never, strformat("it is rank {} of {}, and the world of rank 0 has {}", client.rank,
                             client.world_size, host.world_size)};
  }
  return {};
}

}  // namespace rankwise::store
