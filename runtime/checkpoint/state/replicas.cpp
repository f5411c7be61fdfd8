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

  /// By rank, the first that has the same digest.
  std::vector<int> first_holders(const char* group) const {
    std::map<std::string, int> firsts;
    std::vector<int> holders(summaries_.size());
    for (int rank = 0; rank < std::ssize(holders); ++rank)
      holders[rank] = firsts.try_emplace(digest(rank, group), rank).first->second;
    return holders;
  }

  Config held_by_rank_0() const {
    return summaries_[0].contains(name_) ? summaries_[0][name_]["tensors"] : Config(Config::List());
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

Verdicts compare_replicas(const std::vector<Config>& summaries, const Topology& topology) {
  Verdicts verdicts{Config::Map(), std::vector<Config>(summaries.size(), Config::Map())};
  for (const Config& summary : summaries) {
    for (const auto& [name, entry] : summary.map()) {
      if (verdicts.shared.contains(name)) continue;
      const Comparison ranks(name, summaries);
      verdicts.shared.set(name, {{"held", ranks.held_by_rank_0()},
                                 {"agreement", static_cast<int>(ranks.agreement(topology))}});
      const std::vector<int> replicated = ranks.first_holders("replicated"),
                             shards = ranks.first_holders("shards"),
                             states = ranks.first_holders("state");
      for (std::size_t rank = 0; rank < summaries.size(); ++rank)
        verdicts.by_rank[rank].set(
            name,
            {{"replicated", replicated[rank]}, {"shards", shards[rank]}, {"state", states[rank]}});
    }
  }
  return verdicts;
}

std::vector<std::string> texts_of(std::span<const Config> verdicts) {
  std::vector<std::string> texts(verdicts.size());
  std::ranges::transform(verdicts, texts.begin(),
                         [](const Config& verdict) { return verdict.dump(); });
  return texts;
}

void choose_holders(RankRecord& record, const TrackedNames& names, const Config& shared,
                    const Config& own, int rank) {
  for (auto& [name, object] : record.tracked) {
    const auto digests = shared[name].get<std::vector<std::string>>("held");
    const std::set<std::string> held_by_rank_0(digests.begin(), digests.end());
    for (TensorRecord& tensor : object.tensors) {
      if (const char* group = group_of(tensor.info.sharing))
        tensor.holder = own[name].get<int>(group);
      if (held_by_rank_0.contains(tensor.digest)) tensor.holder = 0;
    }
    object.agreement = static_cast<Agreement>(shared[name].get<int>("agreement"));
    if (names.at(name) != true) continue;
    if (rank != 0 && own[name].get<int>("state") == 0) object.state.clear();
    if (rank == 0 && object.agreement == Agreement::none) {
      log_warning("\"{}\" is tracked as replicated, but its replicas differ; each is stored", name);
    }
  }
}

int first_replica(const Topology& topology, const Coordinates& place) {
  return topology.rank_at({.pipeline = place.pipeline, .tensor = place.tensor});
}

}  // namespace rankwise::checkpoint
