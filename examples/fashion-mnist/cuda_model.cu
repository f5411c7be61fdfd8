// Everything runs in the default stream, and no kernel uses atomics, so a run repeats bit for bit.
#include <rankwise/error.h>

#include <string>

#include "model.h"

namespace fashion {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocks = (kParameters + kThreads - 1) / kThreads;

struct Activations {
  float hidden[kHidden];
  float hidden_errors[kHidden];
  float output_errors[kClasses];
  Score score;
};

// A block for each image, and a thread for each hidden unit.
__global__ void propagate(Images images, const float* weights, bool training,
                          rankwise::Generator dropout, Activations* all) {
  const int image = blockIdx.x;
  const int unit = threadIdx.x;
  Activations& mine = all[image];

  float sum = weights[kHiddenBiases + unit];
  for (int p = 0; p < kPixels; ++p) {
    sum += images.pixels[image * kPixels + p] * kPixelScale *
           weights[kHiddenWeights + p * kHidden + unit];
  }
  dropout.discard(image * kHidden + unit);  // to the very number that the CPU would draw
  mine.hidden[unit] = fmaxf(sum, 0) * (training ? dropout_factor(dropout) : 1);
  __syncthreads();

  if (const int c = unit; c < kClasses) {
    float output = weights[kOutputBiases + c];
    for (int u = 0; u < kHidden; ++u) {
      output += mine.hidden[u] * weights[kOutputWeights + u * kClasses + c];
    }
    mine.output_errors[c] = output;
  }
  __syncthreads();
  if (unit == 0) mine.score = cross_entropy(mine.output_errors, images.labels[image]);
  __syncthreads();

  float error = 0;
  for (int c = 0; c < kClasses; ++c) {
    error += weights[kOutputWeights + unit * kClasses + c] * mine.output_errors[c];
  }
  mine.hidden_errors[unit] = mine.hidden[unit] == 0 ? 0 : error / (1 - kDropout);
}

__global__ void add_scores(const Activations* all, int count, Score* total) {
  for (int image = 0; image < count; ++image) *total += all[image].score;
}

__device__ float partial_derivative(int i, const std::uint8_t* pixels, const Activations& a) {
  if (i < kHiddenBiases) return pixels[i / kHidden] * kPixelScale * a.hidden_errors[i % kHidden];
  if (i < kOutputWeights) return a.hidden_errors[i - kHiddenBiases];
  if (i >= kOutputBiases) return a.output_errors[i - kOutputBiases];
  const int at = i - kOutputWeights;
  return a.hidden[at / kClasses] * a.output_errors[at % kClasses];
}

__global__ void sum_gradient(Images images, const Activations* all, float* gradient) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= kParameters) return;
  float sum = 0;
  for (int image = 0; image < images.count; ++image) {
    sum += partial_derivative(i, images.pixels + image * kPixels, all[image]);
  }
  gradient[i] = sum;
}

__global__ void descend(float* weights, float* velocity, const float* gradient, float rate) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= kParameters) return;
  velocity[i] = kMomentum * velocity[i] + gradient[i];
  weights[i] -= rate * velocity[i];
}

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw rankwise::Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

template <class T>
using OnDevice = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <class T>
OnDevice<T> zeros(int count) {
  T* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  OnDevice<T> owner(data, cudaFree);
  check(cudaMemset(data, 0, count * sizeof(T)));
  return owner;
}

template <class T>
void copy(T* to, const T* from, int count) {
  check(cudaMemcpy(to, from, count * sizeof(T), cudaMemcpyDefault));
}

class CudaModel final : public Model {
 public:
  explicit CudaModel(int batch_size) : activations_(zeros<Activations>(batch_size)) {}

  void evaluate(Images images) override { run(images, false, rankwise::Generator()); }

  std::span<float> differentiate(Images images, rankwise::Generator dropout) override {
    run(images, true, dropout);
    sum_gradient<<<kBlocks, kThreads>>>(images, activations_.get(), gradient_.get());
    check(cudaGetLastError());
    return {gradient_.get(), kParameters};
  }

  void update(float rate) override {
    descend<<<kBlocks, kThreads>>>(weights_.get(), velocity_.get(), gradient_.get(), rate);
    check(cudaGetLastError());
  }

  Score take_score() override {
    Score score;
    copy(&score, score_.get(), 1);
    check(cudaMemset(score_.get(), 0, sizeof score));
    return score;
  }

  Parameters parameters() const override {
    Parameters parameters;
    copy(parameters.weights.data(), weights_.get(), kParameters);
    copy(parameters.velocity.data(), velocity_.get(), kParameters);
    return parameters;
  }

  void set_parameters(const Parameters& parameters) override {
    copy(weights_.get(), parameters.weights.data(), kParameters);
    copy(velocity_.get(), parameters.velocity.data(), kParameters);
  }

 private:
  void run(Images images, bool training, rankwise::Generator dropout) {
    if (images.count == 0) return;
    propagate<<<images.count, kHidden>>>(images, weights_.get(), training, dropout,
                                         activations_.get());
    add_scores<<<1, 1>>>(activations_.get(), images.count, score_.get());
    check(cudaGetLastError());
  }

  OnDevice<float> weights_ = zeros<float>(kParameters);
  OnDevice<float> velocity_ = zeros<float>(kParameters);
  OnDevice<float> gradient_ = zeros<float>(kParameters);
  OnDevice<Score> score_ = zeros<Score>(1);
  OnDevice<Activations> activations_;
};

}  // namespace

std::unique_ptr<Model> make_cuda_model(int batch_size) {
  return std::make_unique<CudaModel>(batch_size);
}

}  // namespace fashion
