#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "network.h"

namespace fashion {

/// The real samples of a batch, in the memory of the model's device.
struct Images {
  const std::uint8_t* pixels;
  const std::uint8_t* labels;
  int count;
};

/// The network on one device.
class Model {
 public:
  virtual ~Model() = default;

  virtual void evaluate(Images images) = 0;
  /// Returns the gradient summed over the images, in the memory of the device.
  virtual std::span<float> differentiate(Images images, rankwise::Generator dropout) = 0;
  /// Steps against whatever that gradient now holds.
  virtual void update(float rate) = 0;
  /// Of all images since the last call.
  virtual Score take_score() = 0;

  virtual Parameters parameters() const = 0;
  virtual void set_parameters(const Parameters& parameters) = 0;
};

std::unique_ptr<Model> make_cpu_model();
std::unique_ptr<Model> make_cuda_model(int batch_size);

}  // namespace fashion
