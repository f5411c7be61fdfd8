#include "state/shared_reads.h"

#include <atomic>
#include <map>
#include <mutex>

#include "base/config_formats.h"
#include "base/strformat.h"
#include "rankwise/process_state.h"
#include "state/core.h"

namespace rankwise {
namespace {

struct Read {
  /// Empty if it makes no difference, or is not known.
  std::string order;
  std::uint64_t selection = 0;
  bool is_finished = false;
};

std::mutex mutex;
std::map<SharedData, Read> reads;
std::atomic<bool> has_news = false;

std::string take_notes() {
  const std::lock_guard lock(mutex);
  has_news = false;
  Config::List notes;
  for (const auto& [data, read] : reads) {
    notes.push_back({{"samples", data.samples},
                     {"shuffled", data.is_shuffled},
                     {"order", read.order},
                     {"selection", read.selection},
                     {"finished", read.is_finished}});
  }
  return to_bytes(notes);
}

void require_one_order(const SharedData& data, const std::map<int, Read>& by_rank) {
  const std::pair<const int, Read>* first = nullptr;
  for (const auto& entry : by_rank) {
    if (entry.second.order.empty()) continue;
    if (first == nullptr) first = &entry;
    if (entry.second.order == first->second.order) continue;
    throw ConfigError(strformat(
        "ranks shuffle a dataset of {} samples differently, so their slices overlap: rank {} reads "
        "{}, and rank {} {}. Give every rank's set_seed, or its loader, the same seed, and give "
        "shard=False to a loader that only some ranks use",
        data.samples, first->first, first->second.order, entry.first, entry.second.order));
  }
}

void require_one_dataset(const SharedData& data, const std::map<int, Read>& by_rank) {
  const auto& [first_rank, first] = *by_rank.begin();
  for (const auto& [rank, read] : by_rank) {
    if (first.selection == 0 || read.selection == 0 || read.selection == first.selection) continue;
    throw ConfigError(strformat(
        "ranks {} and {} have different datasets of {} samples, of which each reads only a slice; "
        "give every rank the same, or give shard=False to a loader over a rank's own part",
        first_rank, rank, data.samples));
  }
}

void require_all_replicas(const SharedData& data, const std::map<int, Read>& by_rank) {
  const Topology& topology = Core::get().settings.topology;
  if (std::ssize(by_rank) == topology.world_size()) return;
  for (const auto& [rank, read] : by_rank) {
    if (!read.is_finished) continue;
    for (const int other : topology.group(rank, {Axis::data, Axis::sharding})) {
      if (by_rank.contains(other)) continue;
      throw ConfigError(strformat(
          "rank {} has read its slice of a dataset of {} samples, but rank {} has not read its "
          "own; give shard=False to a loader that only some ranks use, or whose dataset is a "
          "rank's own part",
          rank, data.samples, other));
    }
  }
}

}  // namespace

void begin_shared_read(const SharedData& data, std::uint64_t seed, std::uint64_t epoch,
                       std::uint64_t selection) {
  const std::string order = data.is_shuffled ? strformat("epoch {} of seed {}", epoch, seed) : "";
  const std::lock_guard lock(mutex);
  if (reads.emplace(data, Read{order, selection}).second) has_news = true;
}

void finish_shared_read(const SharedData& data) {
  const std::lock_guard lock(mutex);
  if (!std::exchange(reads[data].is_finished, true)) has_news = true;
}

bool has_new_shared_reads() { return has_news; }

static std::string first_mistake(const std::vector<std::string>& notes_by_rank) try {
  std::map<SharedData, std::map<int, Read>> all;
  int rank = 0;
  for (const std::string& bytes : notes_by_rank) {
    for (const Config notes = config_from_bytes(bytes); const Config& note : notes.list()) {
      const SharedData data{note.get<std::uint64_t>("samples"), note.get<bool>("shuffled")};
      all[data][rank] = {note.get<std::string>("order"), note.get<std::uint64_t>("selection"),
                         note.get<bool>("finished")};
    }
    ++rank;
  }
  for (const auto& [data, by_rank] : all) {
    require_one_dataset(data, by_rank);
    require_one_order(data, by_rank);
    require_all_replicas(data, by_rank);
  }
  return "";
} catch (const ConfigError& error) {
  return error.what();
}

void compare_shared_reads() {
  Core& core = Core::get();
  const std::string notes = take_notes();
  store::Call call = core.call("a check of loaders", notes);
  call.wants_result = core.settings.identity.rank == 0;
  const std::string seen = first_mistake(core.link.gather(call));
  const std::string mistake = core.link.pick(core.call("the end of a check of loaders", seen));
  if (!mistake.empty()) throw ConfigError(mistake);
}

}  // namespace rankwise
