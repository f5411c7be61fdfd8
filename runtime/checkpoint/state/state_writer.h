#pragma once

#include "checkpoint/format/rank_record.h"
#include "checkpoint/state/tracked_state.h"

namespace rankwise::checkpoint {

/// Writes `record`, and the tensors of `state` that it leaves to this rank, into `folder`.
Contents write_state(Storage& storage, const std::string& folder, int rank, RankRecord record,
                     const RankState& state);

}  // namespace rankwise::checkpoint
