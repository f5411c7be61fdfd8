#pragma once

#include <memory>
#include <string>

#include "checkpoint/format/rank_record.h"
#include "checkpoint/state/box_reading.h"
#include "rankwise/topology.h"

namespace rankwise::checkpoint {

/// What all ranks tracked at one step, in a checkpoint or in a snapshot. Failures throw Error.
class SavedState {
 public:
  virtual ~SavedState() = default;

  /// For messages.
  virtual std::string location() const = 0;
  virtual Topology topology() const = 0;
  virtual RankRecord record(int rank) = 0;
  /// Where in `bytes()` a tensor of that object lies.
  virtual StoredBox locate(const std::string& object, const TensorRecord& tensor) = 0;
  virtual const storage::Readable& bytes() const = 0;
};

std::unique_ptr<SavedState> state_in(std::shared_ptr<const Storage> storage, Found found);

}  // namespace rankwise::checkpoint
