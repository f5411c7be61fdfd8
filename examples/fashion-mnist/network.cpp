#include "network.h"

#include <rankwise/error.h>

#include <fstream>
#include <span>

namespace fashion {
namespace {

constexpr std::streamsize kBytes = kParameters * sizeof(float);

}  // namespace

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

void write_parameters(const Parameters& parameters, const std::filesystem::path& file) {
  std::ofstream out(file, std::ios::binary);
  out.write(reinterpret_cast<const char*>(parameters.weights.data()), kBytes);
  out.write(reinterpret_cast<const char*>(parameters.velocity.data()), kBytes);
  out.close();
  if (!out) throw rankwise::Error("cannot write " + file.string());
}

Parameters read_parameters(const std::filesystem::path& file) {
  Parameters parameters;
  std::ifstream in(file, std::ios::binary);
  in.read(reinterpret_cast<char*>(parameters.weights.data()), kBytes);
  in.read(reinterpret_cast<char*>(parameters.velocity.data()), kBytes);
  if (!in || in.peek() != EOF) throw rankwise::Error(file.string() + " does not hold this network");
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
