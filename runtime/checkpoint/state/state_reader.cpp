#include "checkpoint/state/state_reader.h"

#include <algorithm>

#include "base/in_parallel.h"
#include "base/strformat.h"
#include "checkpoint/state/replicas.h"

namespace rankwise::checkpoint {
namespace {

constexpr std::string_view kWayToResize =
    "resume at the saved size, or track it with replicated=True if the first replica's will do";

std::string describe(const TensorInfo& tensor) {
  return tensor.dtype + Config(tensor.shape).dump();
}

}  // namespace

StateReader::StateReader(std::unique_ptr<SavedState> saved, const TrackedNames& names,
                         const Topology& topology, int rank)
    : saved_(std::move(saved)),
      names_(names),
      saved_topology_(saved_->topology()),
      topology_(topology),
      resized_(saved_topology_.to_string() != topology.to_string()),
      has_same_parts_(saved_topology_.size(Axis::pipeline) == topology.size(Axis::pipeline) &&
                      saved_topology_.size(Axis::tensor) == topology.size(Axis::tensor)),
      rank_(rank) {
  if (resized_) {
    Coordinates part = topology.coordinates(rank);
    if (!has_same_parts_) part.tensor = 0;
    if (saved_topology_.size(Axis::pipeline) != topology.size(Axis::pipeline)) part.pipeline = 0;
    rank_ = first_replica(saved_topology_, part);
  }
  for (const auto& [name, replicated] : names_) {
    for (const TensorRecord& tensor : tensors(name)) own_tensors_[name][tensor.info.name] = &tensor;
    const std::string why = resized_ ? obstacle_to_resizing(name) : "";
    if (why.empty()) continue;
    refuse(name, strformat("it was saved by {} ranks ({}) and this job has {} ({}), but {}; {}",
                           saved_topology_.world_size(), saved_topology_.to_string(),
                           topology_.world_size(), topology_.to_string(), why, kWayToResize));
  }
}

std::vector<std::string> StateReader::untracked() {
  std::vector<std::string> names;
  for (const auto& [name, saved] : record(rank_).tracked) {
    if (!names_.contains(name)) names.push_back(name);
  }
  return names;
}

bool StateReader::leaves_tensors() {
  return std::ranges::any_of(untracked(), [&](const std::string& name) {
    return !record(rank_).tracked.at(name).tensors.empty();
  });
}

const std::string& StateReader::state(const std::string& name) {
  const std::string& own = object(name).state;
  return own.empty() ? record(0).tracked.at(name).state : own;
}

void StateReader::read(const std::string& name, const std::vector<TensorRequest>& requests) {
  std::vector<std::pair<StoredBox, const TensorRequest*>> reads;
  for (const TensorRequest& request : requests) {
    const TensorInfo& wanted = request.wanted;
    std::uint64_t missing = element_count(wanted.box.shape);
    if (missing * element_bytes(wanted.dtype) != request.into.size()) {
      refuse(name, strformat("the memory for {} has the wrong size", wanted.name));
    }
    for (const TensorRecord* piece : pieces_of(name, wanted)) {
      if (piece->info.dtype != wanted.dtype || piece->info.shape != wanted.shape) {
        refuse(name, strformat("{} was saved as {}, and is now {}", wanted.name,
                               describe(piece->info), describe(wanted)));
      }
      const std::uint64_t common = element_count(intersect(piece->info.box, wanted.box).shape);
      if (common > 0) reads.emplace_back(saved_->locate(name, *piece), &request);
      missing -= common;
    }
    if (missing != 0)
      refuse(name, strformat("the shards of {} do not make one tensor", wanted.name));
  }
  in_parallel(reads.size(), saved_->bytes().best_concurrency(), [&](std::size_t i) {
    const auto& [stored, request] = reads[i];
    read_overlap(saved_->bytes(), stored, request->wanted.box, request->into);
  });
}

const RankRecord& StateReader::record(int rank) {
  if (const auto known = records_.find(rank); known != records_.end()) return known->second;
  return records_[rank] = saved_->record(rank);
}

const ObjectRecord& StateReader::object(const std::string& name) {
  const auto find_in = [&](int rank) -> const ObjectRecord* {
    const auto& tracked = record(rank).tracked;
    return tracked.contains(name) ? &tracked.at(name) : nullptr;
  };
  const ObjectRecord* saved = find_in(rank_);
  if (resized_ && (saved == nullptr || saved->tensors.empty()) && find_in(0) != nullptr) {
    saved = find_in(0);
  }
  if (saved != nullptr) return *saved;
  throw ConfigError(
      strformat("{} holds no state for \"{}\"; to start that afresh, track it after resuming",
                saved_->location(), name));
}

void StateReader::require_resizable() {
  for (const auto& [name, replicated] : names_) {
    if (const std::string why = obstacle_to_resizing(name); !why.empty()) {
      throw ConfigError(
          strformat("this job is elastic, but \"{}\" could not be restored at another size: {}. "
                    "Track it with "
                    "replicated=True if the first replica's will do, or make it a DTensor",
                    name, why));
    }
  }
}

std::string StateReader::obstacle_to_resizing(const std::string& name) {
  if (names_.at(name) == true) return "";
  const ObjectRecord& saved = object(name);
  const int stages = saved_topology_.size(Axis::pipeline);
  if (!saved.tensors.empty() && stages > 1 && stages != topology_.size(Axis::pipeline))
    return "each pipeline stage has tensors of its own";
  if (saved.agreement == Agreement::none) return "its tensors differed between replicas";
  if (saved.agreement == Agreement::replicas && !has_same_parts_)
    return "its tensors differed along the tensor axis, and are not DTensors";
  for (const TensorRecord& tensor : saved.tensors) {
    if (tensor.info.sharing == Sharing::own)
      return strformat("the tensor {} was each rank's own", tensor.info.name);
  }
  return "";
}

std::vector<const TensorRecord*> StateReader::pieces_of(const std::string& name,
                                                        const TensorInfo& wanted) {
  const TensorRecord* own = own_tensors_[name][wanted.name];
  if (own == nullptr) refuse(name, "no tensor was saved as " + wanted.name);
  if (!own->info.is_sharded() || (!resized_ && own->info.box == wanted.box)) return {own};
  std::map<Box, const TensorRecord*> by_box;
  for (const TensorRecord* shard : all_shards(name, wanted.name)) {
    if (element_count(shard->info.box.shape) == 0) continue;
    const auto [known, is_new] = by_box.emplace(shard->info.box, shard);
    if (is_new || (!shard->digest.empty() && shard->digest == known->second->digest)) continue;
    refuse(name, strformat("ranks saved different values for the same shard of {}, so it cannot "
                           "be sharded anew; resume at the saved size",
                           wanted.name));
  }
  std::vector<const TensorRecord*> pieces;
  pieces.reserve(by_box.size());
  for (const auto& [box, shard] : by_box) pieces.push_back(shard);
  return pieces;
}

const std::vector<const TensorRecord*>& StateReader::all_shards(const std::string& name,
                                                                const std::string& tensor) {
  const auto [shards, is_new] = shards_.try_emplace(name);
  if (!is_new) return shards->second[tensor];
  const std::vector<Axis> within_stage{Axis::data, Axis::sharding, Axis::context, Axis::tensor};
  for (const int rank : saved_topology_.group(rank_, within_stage)) {
    if (!record(rank).tracked.contains(name)) continue;
    for (const TensorRecord& shard : record(rank).tracked.at(name).tensors) {
      shards->second[shard.info.name].push_back(&shard);
    }
  }
  return shards->second[tensor];
}

void StateReader::refuse(const std::string& name, std::string_view why) const {
  throw ConfigError(strformat("cannot restore \"{}\" from {}: {}", name, saved_->location(), why));
}

}  // namespace rankwise::checkpoint
