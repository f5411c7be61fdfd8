#include "store/handshake.h"

#include "base/strformat.h"
#include "net/codec.h"

namespace rankwise::store {
namespace {

constexpr std::string_view kProtocol = "rankwise-store/2";

Decoder after_protocol(std::string_view message) {
  Decoder decoder(message);
  if (decoder.read<std::string_view>() != kProtocol) {
    throw PeerError(strformat("the other side does not speak {}", kProtocol));
  }
  return decoder;
}

}  // namespace

std::string encode(const Credentials& client) {
  return pack(kProtocol, client.rank, client.world_size, client.attempt, client.token);
}

std::string encode(const Admission& admission) {
  return pack(kProtocol, admission.answer, admission.reason);
}

Credentials decode_credentials(std::string_view message) {
  Decoder decoder = after_protocol(message);
  return {decoder.read<int>(), decoder.read<int>(), decoder.read<int>(),
          decoder.read<std::string>()};
}

Admission decode_admission(std::string_view message) {
  Decoder decoder = after_protocol(message);
  return {decoder.read<Admission::Answer>(), decoder.read<std::string>()};
}

Admission judge(const Credentials& client, const Credentials& host, bool has_token) {
  using enum Admission::Answer;
  // Stale DNS can lead a new set of pods to the old store.
  const auto refusal = client.attempt > host.attempt ? later : never;
  if (!has_token) {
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
