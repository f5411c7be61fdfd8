#include "data_seeding.h"

#include "gil.h"

namespace rankwise::python {

using data::kTwisterLanes;
using data::kTwisterWords;

SampleSeeder::SampleSeeder(nb::handle generators, std::span<const data::SampleSeeds> seeds)
    : seeds_(seeds), seed_torch_(generators.attr("seed_torch")) {
  for (std::size_t library = 0; library < twisters_.size(); ++library) {
    const nb::object described = generators.attr(library == 0 ? "python" : "numpy");
    Twister& twister = twisters_[library];
    twister.seed = described.attr("seed");
    if (seeds.size() < 4) continue;
    twister.words =
        reinterpret_cast<std::uint32_t*>(nb::cast<std::uintptr_t>(described.attr("words")));
    twister.position =
        reinterpret_cast<std::int32_t*>(nb::cast<std::uintptr_t>(described.attr("position")));
    twister.make_states = library == 0 ? data::seed_twisters_by_key : data::seed_twisters;
    twister.states = std::make_unique_for_overwrite<data::TwisterStates>();
  }
}

void SampleSeeder::seed(std::size_t sample) {
  for (std::size_t i = 0; i < twisters_.size(); ++i) seed(twisters_[i], i, sample);
  call_python(seed_torch_, seeds_[sample][2]);
}

void SampleSeeder::seed(Twister& twister, std::size_t library, std::size_t sample) {
  const auto is_unused = [&] {
    return *twister.position == kTwisterWords &&
           twister.words[kTwisterWords - 1] == twister.last_word;
  };
  if (twister.words != nullptr && sample > 0 && !is_unused()) twister.words = nullptr;
  if (twister.words == nullptr || sample == 0) call_python(twister.seed, seeds_[sample][library]);
  if (twister.words == nullptr) return;

  const std::size_t lane = sample % kTwisterLanes;
  if (lane == 0) {
    data::TwisterLanes lanes{};
    for (std::size_t i = 0; i < std::min(kTwisterLanes, seeds_.size() - sample); ++i) {
      lanes[i] = seeds_[sample + i][library];
    }
    twister.make_states(lanes, *twister.states);
  }
  const data::TwisterStates& states = *twister.states;
  std::uint32_t* words = twister.words;
  twister.last_word = states.back()[lane];
  if (sample > 0) {
    for (std::size_t i = 0; i < kTwisterWords; ++i) words[i] = states[i][lane];
  } else if (words[0] != states[0][0] || words[1] != states[1][0]) {
    twister.words = nullptr;
  }
}

}  // namespace rankwise::python
