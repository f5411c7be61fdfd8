#include <cstdlib>

#include "data/cursor.h"
#include "data/plan.h"

// A state that loads must be written back the same, and must lead only to samples that exist.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  using namespace rankwise;
  constexpr std::uint64_t kSamples = 1000;
  data::Cursor cursor({kSamples, 42, true});
  try {
    cursor.load_state_dict(Config::parse({reinterpret_cast<const char*>(bytes), size}));
  } catch (const Error&) {
    return 0;
  }
  data::Cursor copy({kSamples, 42, true});
  copy.load_state_dict(cursor.state_dict());
  if (copy.state_dict() != cursor.state_dict()) std::abort();

  const data::Plan plan(
      {.dataset_size = kSamples, .batch_size = 7, .shuffle = true, .seed = 42, .shard = {2, 3}});
  if (plan.steps(cursor.samples()) == 0) return 0;
  for (const std::uint64_t index : plan.task(cursor.epoch(), cursor.samples()).indices) {
    if (index >= kSamples) std::abort();
  }
  return 0;
}
