#pragma once

#include <rankwise/generator.h>

#include <cmath>
#include <cstdint>
#include <vector>

/// The network that the CPU and the GPU both compute: 784 pixels, 128 ReLU units with dropout, and
/// a softmax over 10 classes, trained by SGD with momentum.
namespace fashion {

inline constexpr int kPixels = 28 * 28;
inline constexpr int kHidden = 128;
inline constexpr int kClasses = 10;
inline constexpr float kPixelScale = 1.0F / 255;
inline constexpr float kDropout = 0.1F;
inline constexpr float kMomentum = 0.9F;

// All parameters lie in one array, so that one all-reduce covers them. These are the offsets.
inline constexpr int kHiddenWeights = 0;                                   // [pixel][unit]
inline constexpr int kHiddenBiases = kHiddenWeights + kPixels * kHidden;   // [unit]
inline constexpr int kOutputWeights = kHiddenBiases + kHidden;             // [unit][class]
inline constexpr int kOutputBiases = kOutputWeights + kHidden * kClasses;  // [class]
inline constexpr int kParameters = kOutputBiases + kClasses;

/// All that training changes.
struct Parameters {
  std::vector<float> weights = std::vector<float>(kParameters);
  std::vector<float> velocity = std::vector<float>(kParameters);
};

Parameters initial_parameters(rankwise::Generator& rng);
/// Of the weights.
std::uint64_t digest_of(const Parameters& parameters);

/// Sums over samples.
struct Score {
  double samples = 0;
  double correct = 0;
  double loss = 0;

  RANKWISE_HOST_DEVICE void operator+=(const Score& other) {
    samples += other.samples;
    correct += other.correct;
    loss += other.loss;
  }
};

/// What dropout multiplies the next unit by.
RANKWISE_HOST_DEVICE inline float dropout_factor(rankwise::Generator& rng) {
  return static_cast<float>(rng()) * 0x1p-32F < kDropout ? 0 : 1 / (1 - kDropout);
}

/// Scores one sample, and replaces its outputs by the gradient of the loss with respect to them.
RANKWISE_HOST_DEVICE inline Score cross_entropy(float* outputs, int label) {
  if (label >= kClasses) return {1, 0, NAN};  // a kernel cannot throw
  int best = 0;
  for (int c = 1; c < kClasses; ++c) best = outputs[c] > outputs[best] ? c : best;
  const float largest = outputs[best];
  const float of_label = outputs[label] - largest;
  float sum = 0;
  for (int c = 0; c < kClasses; ++c) sum += outputs[c] = std::exp(outputs[c] - largest);
  for (int c = 0; c < kClasses; ++c) outputs[c] = outputs[c] / sum - (c == label ? 1.0F : 0.0F);
  return {1, best == label ? 1.0 : 0.0, std::log(sum) - of_label};
}

}  // namespace fashion
