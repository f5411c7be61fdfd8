#pragma once

#include "checkpoint/format/rank_record.h"
#include "checkpoint/vault/messages.h"

/// From a rank's part of a snapshot to its record in a checkpoint.
namespace rankwise::checkpoint::vault {

std::string summary_of(const RankPart& part, const Header& header, int rank);
/// With `summaries`, one for each rank, it is what a save would have stored.
RankRecord record_of(const RankPart& part, const Header& header, int rank,
                     const std::vector<Config>& summaries);
std::vector<Config> parse_summaries(const std::vector<std::string>& texts);

}  // namespace rankwise::checkpoint::vault
