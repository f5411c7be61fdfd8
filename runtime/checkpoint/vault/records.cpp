#include "checkpoint/vault/records.h"

#include "checkpoint/state/replicas.h"

namespace rankwise::checkpoint::vault {
namespace {

TrackedNames names_in(const RankPart& part, const RankRecord& record) {
  TrackedNames names(part.declared.begin(), part.declared.end());
  for (const auto& [name, object] : record.tracked) names.try_emplace(name);
  return names;
}

}  // namespace

std::string summary_of(const RankPart& part, const Header& header, int rank) {
  const RankRecord record = record_of(part, header, rank, {});
  return summarise(record, names_in(part, record), rank).dump();
}

RankRecord record_of(const RankPart& part, const Header& header, int rank,
                     const std::vector<Config>& summaries) {
  RankRecord record = decode_rank_record(part.record);
  if (header.world_size == 1) return record;
  add_digests(record, [&](const std::string& object, std::size_t index) {
    return part.pieces.at(object).at(index).checksum;
  });
  if (summaries.empty()) return record;
  choose_holders(record, names_in(part, record), summaries,
                 Topology::parse(header.topology, header.world_size), rank);
  return record;
}

std::vector<Config> parse_summaries(const std::vector<std::string>& texts) {
  std::vector<Config> summaries;
  summaries.reserve(texts.size());
  for (const std::string& text : texts) summaries.push_back(Config::parse(text));
  return summaries;
}

}  // namespace rankwise::checkpoint::vault
