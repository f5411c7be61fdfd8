#include "checkpoint/state/box_reading.h"

#include <algorithm>
#include <cstring>

namespace rankwise::checkpoint {
namespace {

/// The number of the element at `position` among those of `box`.
std::uint64_t index_in(const Box& box, const Shape& position) {
  std::uint64_t index = 0;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    index = (index * box.shape[axis]) + (position[axis] - box.offset[axis]);
  }
  return index;
}

/// Steps through the first `axes` axes of `box`. False after the last position.
bool advance(Shape& position, const Box& box, std::size_t axes) {
  while (axes-- > 0) {
    if (++position[axes] < box.offset[axes] + box.shape[axes]) return true;
    position[axes] = box.offset[axes];
  }
  return false;
}

}  // namespace

void read_overlap(const storage::Readable& storage, const StoredBox& stored, const Box& wanted,
                  storage::MutableBytes into) {
  const Box common = intersect(stored.box, wanted);
  if (element_count(common.shape) == 0) return;

  // A stretch is contiguous on both sides: the last axis on which they differ, and all after it.
  std::size_t outer_axes = common.shape.size();
  std::uint64_t stretch = stored.element_bytes;
  while (outer_axes > 0) {
    const std::int64_t size = common.shape[--outer_axes];
    stretch *= size;
    if (size != stored.box.shape[outer_axes] || size != wanted.shape[outer_axes]) break;
  }
  const bool is_worth_a_read = stretch >= storage.best_read_bytes() ||
                               stretch == element_count(common.shape) * stored.element_bytes;
  const std::uint64_t stored_bytes = element_count(stored.box.shape) * stored.element_bytes;

  // Short stretches are picked from a window that moves through the file.
  std::vector<std::byte> window;
  std::uint64_t window_begin = 0;
  Shape position = common.offset;
  do {
    const std::uint64_t from = index_in(stored.box, position) * stored.element_bytes;
    const auto to = into.subspan(index_in(wanted, position) * stored.element_bytes, stretch);
    if (is_worth_a_read) {
      storage.read(stored.file, stored.begin + from, to);
      continue;
    }
    if (from + stretch > window_begin + window.size()) {
      window_begin = from;
      window.resize(std::min(storage.best_read_bytes(), stored_bytes - from));
      storage.read(stored.file, stored.begin + from, window);
    }
    std::memcpy(to.data(), window.data() + (from - window_begin), stretch);
  } while (advance(position, common, outer_axes));
}

}  // namespace rankwise::checkpoint
