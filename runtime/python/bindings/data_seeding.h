#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bindings.h"
#include "data/order/sample_seeds.h"
#include "data/order/twister.h"

namespace rankwise::python {

/// Seeds `random`, NumPy and torch for one sample after another.
class SampleSeeder {
 public:
  /// `generators` is a Generators of seeding.py. `seeds` must outlive this.
  SampleSeeder(nb::handle generators, std::span<const data::SampleSeeds> seeds);

  /// For samples 0, 1, 2 and so on.
  void seed(std::size_t sample);

 private:
  /// A generator of Python's or NumPy's. Their own seeding takes longer than a small sample, so
  /// while samples draw nothing, and thus leave no spare Gaussian behind, the state is written
  /// directly. That starts only once the library's own seeding has left in that memory what we
  /// would have.
  struct Twister {
    nb::object seed;
    std::uint32_t* words = nullptr;
    const std::int32_t* position = nullptr;
    void (*make_states)(const data::TwisterLanes&, data::TwisterStates&) = nullptr;
    std::unique_ptr<data::TwisterStates> states;
    std::uint32_t last_word = 0;
  };

  void seed(Twister& twister, std::size_t library, std::size_t sample);

  std::span<const data::SampleSeeds> seeds_;
  std::array<Twister, 2> twisters_;
  nb::object seed_torch_;
};

}  // namespace rankwise::python
