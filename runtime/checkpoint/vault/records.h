#pragma once

#include "checkpoint/state/replicas.h"
#include "checkpoint/vault/messages.h"

/// From a rank's part of a snapshot to its record in a checkpoint.
namespace rankwise::checkpoint::vault {

std::string summary_of(const RankPart& part, const Header& header, int rank);
/// With the verdicts, it is what a save would have stored. Without, it holds all of its own.
RankRecord record_of(const RankPart& part, const Header& header, int rank,
                     const Config& shared = {}, const Config& own = {});
/// From the summary of each rank.
Verdicts verdicts_of(const std::vector<std::string>& summaries, const Header& header);

}  // namespace rankwise::checkpoint::vault
