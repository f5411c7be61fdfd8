#pragma once

#include <span>
#include <vector>

#include "checkpoint/format/rank_record.h"
#include "checkpoint/state/tracked_state.h"
#include "rankwise/topology.h"

/// Decides which rank stores each tensor, so that what several hold is stored once. It goes by
/// their bytes, so state that only ought to be replicated is never lost.
namespace rankwise::checkpoint {

/// This rank's record as if it stored everything itself. It moves the texts out of `state`.
RankRecord describe_state(RankState& state, const TrackedNames& names, int rank);

/// Gives a digest to the tensors that other ranks may hold too, from the checksum of their bytes.
void add_digests(
    RankRecord& record,
    const std::function<std::string(const std::string& object, std::size_t tensor)>& checksum);

/// What the other ranks need to know of it. Only that of rank 0 grows with the number of tensors.
Config summarise(const RankRecord& record, const TrackedNames& names, int rank);

/// What follows from all ranks' summaries. It is worked out once, so that no rank needs them all.
struct Verdicts {
  Config shared;
  std::vector<Config> by_rank;
};
Verdicts compare_replicas(const std::vector<Config>& summaries, const Topology& topology);

std::vector<std::string> texts_of(std::span<const Config> verdicts);

/// Leaves to a lower rank what it holds too, and notes how far the ranks agree.
void choose_holders(RankRecord& record, const TrackedNames& names, const Config& shared,
                    const Config& own, int rank);

/// The first data-parallel replica's rank for the part of the model that `place` works on.
int first_replica(const Topology& topology, const Coordinates& place);

}  // namespace rankwise::checkpoint
