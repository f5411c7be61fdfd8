#pragma once

#include <string>

#include "checkpoint/format/tensor.h"
#include "storage/storage.h"

namespace rankwise::checkpoint {

/// A box of a tensor in a file.
struct StoredBox {
  std::string file;
  std::uint64_t begin = 0;
  Box box;
  std::size_t element_bytes = 1;
};

/// Copies what `stored` has of the box `wanted` to its place in `into`, which holds that box. It
/// needs a few megabytes beside, whatever the sizes.
void read_overlap(const storage::Readable& storage, const StoredBox& stored, const Box& wanted,
                  storage::MutableBytes into);

}  // namespace rankwise::checkpoint
