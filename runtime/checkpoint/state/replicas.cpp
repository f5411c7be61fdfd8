#include "checkpoint/state/replicas.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "checkpoint/format/checksum.h"

namespace rankwise::checkpoint {
namespace {

Sharing as_declared(Sharing sharing, std::optional<bool> replicated) {
  if (replicated == true && sharing == Sharing::own) return Sharing::replicated;
  if (replicated == false && sharing == Sharing::replicated) return Sharing::own;
  return sharing;
}

std::string digest_of(const TensorInfo& info, const std::string& checksum) {
  const Config::List parts{info.name,       info.dtype,     info.shape,
                           info.box.offset, info.box.shape, checksum};
  return checksum_of(Config(parts).dump());
}

/// Ranks compare these two groups of tensors as wholes.
const char* group_of(Sharing sharing) {
  if (sharing == Sharing::replicated) return "replicated";
  return sharing == Sharing::replicated_shard ? "shards" : nullptr;
}

/// One object, as all ranks summarised it.
class Comparison {
 public:
  Comparison(const std::string& name, const std::vector<Config>& summaries)
      : name_(name), summaries_(summaries) {}

  std::string digest(int rank, const char* group) const {
    return summaries_[rank].contains(name_) ? summaries_[rank][name_].get(group, "") : "";
  }

  int first_with_the_same(int rank, const char* group) const {
    int first = 0;
    while (digest(first, group) != digest(rank, group)) ++first;
    return first;
  }

  std::set<std::string> held_by_rank_0() const {
    if (!summaries_[0].contains(name_)) return {};
    const auto digests = summaries_[0][name_].get<std::vector<std::string>>("tensors");
    return {digests.begin(), digests.end()};
  }

  Agreement agreement(const Topology& topology) const {
    Agreement result = Agreement::all_ranks;
    for (int rank = 1; rank < topology.world_size(); ++rank) {
      const std::string own = digest(rank, "replicated");
      const int first = first_replica(topology, topology.coordinates(rank));
      if (own != digest(first, "replicated")) return Agreement::none;
      if (own != digest(0, "replicated")) result = Agreement::replicas;
    }
    return result;
  }

 private:
  const std::string& name_;
  const std::vector<Config>& summaries_;
};

}  // namespace

RankRecord describe_state(RankState& state, const TrackedNames& names, int rank) {
  RankRecord record{.generators = std::move(state.generators), .loaders = std::move(state.loaders)};
  for (auto& [name, given] : state.tracked) {
    ObjectRecord& object = record.tracked[name];
    object.state = std::move(given.state);
    for (TensorInfo info : given.tensors) {
      info.sharing = as_declared(info.sharing, names.at(name));
      object.tensors.push_back({std::move(info), rank});
    }
  }
  return record;
}

void add_digests(RankRecord& record,
                 const std::function<std::string(const std::string&, std::size_t)>& checksum) {
  for (auto& [name, object] : record.tracked) {
    for (std::size_t i = 0; i < object.tensors.size(); ++i) {
      TensorRecord& tensor = object.tensors[i];
      if (tensor.info.sharing == Sharing::own || tensor.info.sharing == Sharing::shard) continue;
      tensor.digest = digest_of(tensor.info, checksum(name, i));
    }
  }
}

Config summarise(const RankRecord& record, const TrackedNames& names, int rank) {
  Config::Map summary;
  for (const auto& [name, object] : record.tracked) {
    std::map<std::string, Checksum> groups;
    Config::List digests;
    for (const TensorRecord& tensor : object.tensors) {
      if (const char* group = group_of(tensor.info.sharing)) {
        groups[group].add(storage::bytes_of(tensor.digest));
      }
      if (rank == 0 && !tensor.digest.empty()) digests.emplace_back(tensor.digest);
    }
    Config& entry = summary[name].set("tensors", std::move(digests));
    for (const auto& [group, digest] : groups) entry.set(group, digest.text());
    if (names.at(name) == true) entry.set("state", checksum_of(object.state));
  }
  return summary;
}

void choose_holders(RankRecord& record, const TrackedNames& names,
                    const std::vector<Config>& summaries, const Topology& topology, int rank) {
  for (auto& [name, object] : record.tracked) {
    const Comparison ranks(name, summaries);
    const std::set<std::string> held_by_rank_0 = ranks.held_by_rank_0();
    const int holder_of_replicated = ranks.first_with_the_same(rank, "replicated");
    const int holder_of_shards = ranks.first_with_the_same(rank, "shards");
    for (TensorRecord& tensor : object.tensors) {
      if (tensor.info.sharing == Sharing::replicated) tensor.holder = holder_of_replicated;
      if (tensor.info.sharing == Sharing::replicated_shard) tensor.holder = holder_of_shards;
      if (held_by_rank_0.contains(tensor.digest)) tensor.holder = 0;
    }
    object.agreement = ranks.agreement(topology);
    if (names.at(name) != true) continue;
    if (rank != 0 && ranks.digest(rank, "state") == ranks.digest(0, "state")) object.state.clear();
    if (rank == 0 && object.agreement == Agreement::none) {
      log_warning("\"{}\" is tracked as replicated, but its replicas differ; each is stored", name);
    }
  }
}

int first_replica(const Topology& topology, const Coordinates& place) {
  return topology.rank_at({.pipeline = place.pipeline, .tensor = place.tensor});
}

}  // namespace rankwise::checkpoint
