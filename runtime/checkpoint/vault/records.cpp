#include "checkpoint/vault/records.h"

namespace rankwise::checkpoint::vault {
namespace {

TrackedNames names_in(const RankPart& part, const RankRecord& record) {
  TrackedNames names(part.declared.begin(), part.declared.end());
  for (const auto& [name, object] : record.tracked) names.try_emplace(name);
  return names;
}

}  // namespace

std::string summary_of(const RankPart& part, const Header& header, int rank) {
  const RankRecord record = record_of(part, header, rank);
  return summarise(record, names_in(part, record), rank).dump();
}

RankRecord record_of(const RankPart& part, const Header& header, int rank, const Config& shared,
                     const Config& own) {
  RankRecord record = decode_rank_record(part.record);
  if (header.world_size == 1) return record;
  add_digests(record, [&](const std::string& object, std::size_t index) {
    return part.pieces.at(object).at(index).checksum;
  });
  if (!shared.is_null()) choose_holders(record, names_in(part, record), shared, own, rank);
  return record;
}

Verdicts verdicts_of(const std::vector<std::string>& summaries, const Header& header) {
  std::vector<Config> parsed;
  parsed.reserve(summaries.size());
  for (const std::string& text : summaries) parsed.push_back(Config::parse(text));
  return compare_replicas(parsed, Topology::parse(header.topology, header.world_size));
}

}  // namespace rankwise::checkpoint::vault
