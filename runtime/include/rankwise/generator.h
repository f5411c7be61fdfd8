#pragma once

#include <cmath>
#include <cstdint>

// Only files that nvcc compiles need Random123's headers.
#ifdef __CUDACC__
#include <Random123/philox.h>
#define RANKWISE_HOST_DEVICE __host__ __device__
#else
#define RANKWISE_HOST_DEVICE
#endif

namespace rankwise {

/// A counter-based random generator (Philox4x32-10). Its n-th word is a function of (seed, stream,
/// n), so making one, saving one and skipping ahead cost nothing.
///
/// It works in CUDA kernels too, and gives the same numbers there. It meets the standard's
/// UniformRandomBitGenerator, but the standard's distributions differ between libraries and the
/// ones below do not. A plain value; nothing throws; give each thread its own.
class Generator {
 public:
  using result_type = std::uint32_t;

  /// Different seeds or streams give independent sequences. `position` counts 32-bit words.
  RANKWISE_HOST_DEVICE explicit Generator(std::uint64_t seed = 0, std::uint64_t stream = 0,
                                          std::uint64_t position = 0)
      : seed_(seed), stream_(stream), position_(position) {}

  /// These three are the whole state.
  RANKWISE_HOST_DEVICE std::uint64_t seed() const { return seed_; }
  RANKWISE_HOST_DEVICE std::uint64_t stream() const { return stream_; }
  RANKWISE_HOST_DEVICE std::uint64_t position() const { return position_; }

  /// An independent generator that depends on this one's seed and stream and on `id`, but not on
  /// its position: `Generator(seed, epoch).split(index)`.
  RANKWISE_HOST_DEVICE Generator split(std::uint64_t id) const {
    // Another key, so that no child is seeded with numbers that its parent hands out.
    const Block block = philox(seed_ ^ 0x72616e6b77697365, stream_, id);
    return Generator(join(block.words[0], block.words[1]), join(block.words[2], block.words[3]));
  }

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return 0xffffffff; }

  /// The next 32-bit word.
  RANKWISE_HOST_DEVICE result_type operator()() {
    if (cached_index_ != position_ / 4) {
      cached_index_ = position_ / 4;
      cached_ = philox(seed_, stream_, cached_index_);
    }
    return cached_.words[position_++ % 4];
  }

  RANKWISE_HOST_DEVICE void discard(std::uint64_t words) { position_ += words; }

  /// Two words, the first in the low half.
  RANKWISE_HOST_DEVICE std::uint64_t next64() {
    const result_type low = (*this)();
    return join(low, (*this)());
  }

  /// From 0 to `bound` - 1, without bias. A bound of 0 stands for 2^64.
  RANKWISE_HOST_DEVICE std::uint64_t below(std::uint64_t bound) {
    if (bound == 0) return next64();
    const std::uint64_t uneven = (0 - bound) % bound;
    for (;;) {
      const std::uint64_t value = next64();
      if (value >= uneven) return value % bound;
    }
  }

  /// In [0, 1), from two words.
  RANKWISE_HOST_DEVICE double uniform() { return static_cast<double>(next64() >> 11) * 0x1p-53; }

  /// Between `low` and `high`, from two words.
  RANKWISE_HOST_DEVICE double uniform(double low, double high) {
    // Fused explicitly, or the compiler would choose, and differently for a GPU.
    return std::fma(uniform(), high - low, low);
  }

  /// Gaussian, from four words. It uses log and cos, whose last bits depend on the maths library.
  RANKWISE_HOST_DEVICE double normal(double mean = 0, double deviation = 1) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return std::fma(radius * std::cos(6.283185307179586 * uniform()), deviation, mean);
  }

  RANKWISE_HOST_DEVICE bool operator==(const Generator& other) const {
    return seed_ == other.seed_ && stream_ == other.stream_ && position_ == other.position_;
  }

 private:
  struct Block {
    std::uint32_t words[4];
  };

  RANKWISE_HOST_DEVICE static std::uint64_t join(std::uint32_t low, std::uint32_t high) {
    return std::uint64_t{high} << 32 | low;
  }

  RANKWISE_HOST_DEVICE static Block philox(std::uint64_t key, std::uint64_t stream,
                                           std::uint64_t index) {
#ifdef __CUDA_ARCH__
    using Word = std::uint32_t;
    const philox4x32_ctr_t counter = {
        {Word(index), Word(index >> 32), Word(stream), Word(stream >> 32)}};
    const philox4x32_key_t key_words = {{Word(key), Word(key >> 32)}};
    const philox4x32_ctr_t out = philox4x32(counter, key_words);
    return {{out.v[0], out.v[1], out.v[2], out.v[3]}};
#else
    return philox_on_host(key, stream, index);
#endif
  }
  static Block philox_on_host(std::uint64_t key, std::uint64_t stream, std::uint64_t index);

  std::uint64_t seed_;
  std::uint64_t stream_;
  std::uint64_t position_;
  std::uint64_t cached_index_ = ~std::uint64_t{0};
  Block cached_{};
};

}  // namespace rankwise
