#include <algorithm>
#include <array>
#include <utility>

#include "model.h"

namespace fashion {
namespace {

using Hidden = std::array<float, kHidden>;
using Outputs = std::array<float, kClasses>;

template <int N>
void add_scaled(float* __restrict to, const float* __restrict from, float scale) {
  for (int i = 0; i < N; ++i) to[i] += scale * from[i];
}

class CpuModel final : public Model {
 public:
  void evaluate(Images images) override {
    for (int i = 0; i < images.count; ++i) {
      Outputs outputs = output_layer(hidden_layer(images.pixels + i * kPixels));
      score_ += cross_entropy(outputs.data(), images.labels[i]);
    }
  }

  std::span<float> differentiate(Images images, rankwise::Generator dropout) override {
    std::ranges::fill(gradient_, 0.0F);
    for (int i = 0; i < images.count; ++i) {
      const std::uint8_t* pixels = images.pixels + i * kPixels;
      Hidden hidden = hidden_layer(pixels);
      for (float& unit : hidden) unit *= dropout_factor(dropout);
      Outputs outputs = output_layer(hidden);
      score_ += cross_entropy(outputs.data(), images.labels[i]);
      backward(pixels, hidden, outputs);
    }
    return gradient_;
  }

  void update(float rate) override {
    for (int i = 0; i < kParameters; ++i) {
      parameters_.velocity[i] = kMomentum * parameters_.velocity[i] + gradient_[i];
      parameters_.weights[i] -= rate * parameters_.velocity[i];
    }
  }

  Score take_score() override { return std::exchange(score_, {}); }
  Parameters parameters() const override { return parameters_; }
  void set_parameters(const Parameters& parameters) override { parameters_ = parameters; }

 private:
  const float* weights(int offset) const { return &parameters_.weights[offset]; }

  Hidden hidden_layer(const std::uint8_t* pixels) const {
    Hidden hidden;
    std::copy_n(weights(kHiddenBiases), kHidden, hidden.begin());
    for (int p = 0; p < kPixels; ++p) {
      if (pixels[p] == 0) continue;  // half of them are background
      add_scaled<kHidden>(hidden.data(), weights(kHiddenWeights + p * kHidden),
                          static_cast<float>(pixels[p]) * kPixelScale);
    }
    for (float& unit : hidden) unit = std::max(unit, 0.0F);
    return hidden;
  }

  Outputs output_layer(const Hidden& hidden) const {
    Outputs outputs;
    std::copy_n(weights(kOutputBiases), kClasses, outputs.begin());
    for (int u = 0; u < kHidden; ++u) {
      add_scaled<kClasses>(outputs.data(), weights(kOutputWeights + u * kClasses), hidden[u]);
    }
    return outputs;
  }

  void backward(const std::uint8_t* pixels, const Hidden& hidden, const Outputs& output_errors) {
    Hidden errors{};
    add_scaled<kClasses>(&gradient_[kOutputBiases], output_errors.data(), 1);
    for (int u = 0; u < kHidden; ++u) {
      if (hidden[u] == 0) continue;
      const int row = kOutputWeights + u * kClasses;
      add_scaled<kClasses>(&gradient_[row], output_errors.data(), hidden[u]);
      for (int c = 0; c < kClasses; ++c) errors[u] += weights(row)[c] * output_errors[c];
      errors[u] /= 1 - kDropout;
    }
    add_scaled<kHidden>(&gradient_[kHiddenBiases], errors.data(), 1);
    for (int p = 0; p < kPixels; ++p) {
      if (pixels[p] == 0) continue;
      add_scaled<kHidden>(&gradient_[kHiddenWeights + p * kHidden], errors.data(),
                          static_cast<float>(pixels[p]) * kPixelScale);
    }
  }

  Parameters parameters_;
  std::vector<float> gradient_ = std::vector<float>(kParameters);
  Score score_;
};

}  // namespace

std::unique_ptr<Model> make_cpu_model() { return std::make_unique<CpuModel>(); }

}  // namespace fashion
