#include "network.h"

#include <span>

namespace fashion {

Parameters initial_parameters(rankwise::Generator& rng) {
  Parameters parameters;
  const auto fill = [&](int begin, int end, int inputs) {
    const double bound = std::sqrt(6.0 / inputs);
    for (int i = begin; i < end; ++i) {
      parameters.weights[i] = static_cast<float>(rng.uniform(-bound, bound));
    }
  };
  fill(kHiddenWeights, kHiddenBiases, kPixels);
  fill(kOutputWeights, kOutputBiases, kHidden);
  return parameters;
}

std::uint64_t digest_of(const Parameters& parameters) {
  std::uint64_t digest = 0xcbf29ce484222325;  // FNV-1a
  for (const std::byte byte : std::as_bytes(std::span(parameters.weights))) {
    digest = (digest ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3;
  }
  return digest;
}

}  // namespace fashion
