#include "checkpoint/state/box_reading.h"

#include <random>

#include "fixture.h"

namespace rankwise::checkpoint {
namespace {

/// Each element is its own index in the whole tensor.
std::vector<std::int32_t> elements_of(const Box& box, const Shape& whole) {
  std::vector<std::int32_t> elements{0};
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    std::vector<std::int32_t> longer;
    for (const std::int32_t outer : elements) {
      for (std::int64_t i = 0; i < box.shape[axis]; ++i) {
        longer.push_back(static_cast<std::int32_t>((outer * whole[axis]) + box.offset[axis] + i));
      }
    }
    elements = std::move(longer);
  }
  return elements;
}

TEST(BoxReading, AnyBoxIsReadFromAnySplit) {
  const test::TempDir temp;
  const auto storage = storage::open(temp.path());
  std::mt19937 random(1);
  const auto up_to = [&](std::int64_t most) {
    return static_cast<std::int64_t>(random() % (most + 1));
  };
  // The last two have rows that are shorter and longer than one read.
  for (const Shape& whole :
       std::vector<Shape>{{}, {9}, {5, 7}, {3, 4, 5}, {2, 1, 3, 2}, {500, 400}, {2, 200'000}}) {
    for (int round = 0; round < (element_count(whole) < 100 ? 20 : 4); ++round) {
      Box wanted = Box::whole(whole), first = wanted, second = wanted;
      for (std::size_t axis = 0; axis < whole.size(); ++axis) {
        if (up_to(2) == 0) continue;
        wanted.offset[axis] = up_to(whole[axis] / 2);
        wanted.shape[axis] = up_to(whole[axis] - wanted.offset[axis]);
      }
      if (!whole.empty()) {
        const auto axis = up_to(std::ssize(whole) - 1);
        second.offset[axis] = first.shape[axis] = up_to(whole[axis]);
        second.shape[axis] -= first.shape[axis];
      }
      std::vector<std::int32_t> read(element_count(wanted.shape), -1);
      for (const Box& shard : {first, second}) {
        const std::vector<std::int32_t> stored = elements_of(shard, whole);
        std::ofstream(temp / "shard")
            << "header"
            << std::string_view(reinterpret_cast<const char*>(stored.data()), 4 * stored.size());
        read_overlap(*storage, {"shard", 6, shard, 4}, wanted,
                     std::as_writable_bytes(std::span(read)));
      }
      ASSERT_EQ(read, elements_of(wanted, whole)) << Config(whole).dump() << " round " << round;
    }
  }
}

}  // namespace
}  // namespace rankwise::checkpoint
