#include <cstdlib>

#include "data/order/cursor.h"
#include "data/order/plan.h"

// A state that loads must be written back the same, and must lead only to samples that exist.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  using namespace rankwise;
  constexpr std::uint64_t kSamples = 1000;
  data::Cursor cursor({kSamples, true, 42});
  try {
    cursor.load_state_dict(Config::parse({reinterpret_cast<const char*>(bytes), size}));
  } catch (const Error&) {
    return 0;
  }
  data::Cursor copy({kSamples, true, 42});
  copy.load_state_dict(cursor.state_dict());
  if (copy.state_dict() != cursor.state_dict()) std::abort();

  const data::Plan plan({.dataset_size = kSamples,
                         .batch_size = 7,
                         .global_batch_size = 63,
                         .shuffle = true,
                         .shard = {2, 3}});
  const std::optional<data::Round> round = plan.round_at(cursor.samples());
  if (!round) return 0;
  for (const std::uint64_t index : plan.task(42, cursor.epoch(), *round).indices) {
    if (index >= kSamples) std::abort();
  }
  return 0;
}
