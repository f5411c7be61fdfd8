#include "checkpoint/snapshot/capture.h"

#include <algorithm>
#include <numeric>

#include "base/strformat.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/state/replicas.h"
#include "cuda/driver.h"
#include "rankwise/process_state.h"
#include "store/quiet_thread.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kAlignment = 64;
constexpr std::uint64_t kWorthSharingBytes = 4096;

/// Those of this pod that work on the same part of the model as this rank.
std::vector<int> local_replicas() {
  const ProcessState process;
  const Topology& topology = process.topology();
  const auto part_of = [&](int rank) {
    return first_replica(topology, topology.coordinates(rank));
  };
  std::vector<int> replicas;
  for (int rank = own_pod().first_rank; own_pod().contains(rank); ++rank) {
    if (part_of(rank) == part_of(process.rank())) replicas.push_back(rank);
  }
  return replicas;
}

}  // namespace

vault::Span own_pod() {
  const ProcessState process;
  return {process.rank() - process.local_rank(), process.local_world_size()};
}

void Capture::prepare(vault::Header header, std::optional<vault::SnapshotId> keep, RankState state,
                      const TrackedNames& names) {
  begin_ = {std::move(header), keep, own_pod(), ProcessState().rank()};
  state_ = std::move(state);
  RankRecord record = describe_state(state_, names, begin_.rank);
  part_ = {};
  for (const auto& [name, replicated] : names) {
    if (replicated) part_.declared[name] = *replicated;
  }
  list_items(record);
  hold_gpu_tensors();
  share_out(record);
  part_.record = encode(std::move(record));
  reserve();
}

void Capture::list_items(const RankRecord& record) {
  items_.clear();
  for (const auto& [name, object] : record.tracked) {
    std::vector<vault::Piece>& pieces = part_.pieces[name];
    pieces.resize(object.tensors.size());
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const TensorInfo& info = object.tensors[i].info;
      pieces[i].size = element_count(info.box.shape) * element_bytes(info.dtype);
      items_.push_back({name, i, &pieces[i]});
    }
  }
}

void Capture::hold_gpu_tensors() {
  for (Item& item : items_) {
    const TensorSource& source = state_.tracked.at(item.object).source_in_place;
    if (!source || item.piece->size == 0) continue;
    const void* address = item.held.emplace(source(item.index)).bytes.data();
    item.is_on_gpu = cuda::is_device_memory(address);
    item.is_steady =
        item.is_on_gpu && state_.steady.contains(reinterpret_cast<std::uintptr_t>(address));
    if (item.is_on_gpu && !gpu_) gpu_.emplace(address);
  }
  if (!gpu_) return;
  gpu_->bind();
  // The ranks meet after this. Any collective of this step has then ended while all of them lived,
  // so none was aborted.
  cuda::Downloader::await_device();
}

void Capture::share_out(const RankRecord& record) {
  const std::vector<int> replicas = local_replicas();
  std::vector<std::uint64_t> loads(replicas.size());
  std::uint64_t for_peer = 0;
  for (Item& item : items_) {
    const bool is_replicated =
        record.tracked.at(item.object).tensors[item.index].info.sharing == Sharing::replicated;
    if (!is_replicated) for_peer += item.piece->size;
    item.is_shared = is_replicated && replicas.size() > 1 && item.piece->size >= kWorthSharingBytes;
    const auto sharer = std::ranges::min_element(loads);
    if (item.is_shared) *sharer += item.piece->size;
    if (!item.is_shared || replicas[sharer - loads.begin()] == begin_.rank ||
        unshared_.contains({item.object, item.index}))
      give_room(item);
  }
  // Shares differ by up to a tensor, while their sum is known.
  const std::uint64_t shared = std::accumulate(loads.begin(), loads.end(), std::uint64_t{0});
  const std::uint64_t own = begin_.bytes -
                            loads[std::ranges::find(replicas, begin_.rank) - replicas.begin()] +
                            shared / replicas.size();
  begin_.pod_bytes = 2 * (own + (session_.vaults().peer ? for_peer : 0)) * begin_.pod.ranks;
}

void Capture::give_room(Item& item) {
  item.piece->offset = begin_.bytes;
  begin_.bytes += (item.piece->size + kAlignment - 1) / kAlignment * kAlignment;
}

void Capture::reserve() {
  const int number = session_.own().ask(begin_).slot;
  slot_ = session_.slot(number, begin_.bytes);
  if (gpu_) gpu_->pin(number, slot_->bytes(), slot_);
}

void Capture::copy() try {
  copy_all(false);
  for (Item& item : items_) {
    // It may be a contiguous copy, which takes room on the GPU.
    if (!item.is_steady) item.held.reset();
  }
  if (!has_steady_items()) {
    seal();
    return await();
  }
  std::packaged_task<void()> rest([this] { copy_steady_items(); });
  result_ = rest.get_future();
  thread_ = store::start_quiet_thread(std::move(rest));
} catch (...) {
  release_other_ranks();
  throw;
}

void Capture::copy_steady_items() try {
  gpu_->bind();
  copy_all(true);
  seal();
} catch (...) {
  release_other_ranks();
  throw;
}

/// They would wait for its next comparison.
void Capture::release_other_ranks() {
  session_.own().ask(vault::Compare{begin_.header.id, begin_.rank});
}

bool Capture::has_steady_items() const { return std::ranges::any_of(items_, &Item::is_steady); }

void Capture::copy_all(bool steady) {
  for (Item& item : items_) {
    if (item.is_steady == steady) copy(item);
  }
  if (begin_.pod.ranks > 1) copy_those_that_differ(steady);
  if (gpu_) gpu_->await_copies();
}

void Capture::copy(Item& item) {
  vault::Piece& piece = *item.piece;
  if (piece.size == 0) return;
  const TensorBytes tensor =
      item.held ? *item.held : state_.tracked.at(item.object).source(item.index);
  if (tensor.bytes.size() != piece.size)
    throw Error(strformat("a tensor of \"{}\" changed its size during a snapshot", item.object));
  std::byte* const to = piece.offset ? slot_->range(*piece.offset, piece.size).data() : nullptr;
  if (item.is_on_gpu && to != nullptr) {
    gpu_->copy(to, tensor.bytes);
    if (!item.is_shared) return;
    gpu_->await_copies();
    piece.checksum = checksum_of(storage::Bytes(to, piece.size));
  } else if (item.is_on_gpu) {
    Checksum checksum;
    gpu_->scan(tensor.bytes, [&](storage::Bytes stretch) { checksum.add(stretch); });
    piece.checksum = checksum.text();
  } else {
    piece.checksum =
        to != nullptr ? copy_with_checksum(to, tensor.bytes) : checksum_of(tensor.bytes);
  }
}

void Capture::seal() {
  session_.own().ask(vault::Seal{begin_.header.id, begin_.rank, std::move(part_)});
}

void Capture::copy_those_that_differ(bool steady) {
  vault::Compare request{begin_.header.id, begin_.rank, steady || !has_steady_items()};
  for (const Item& item : items_) {
    if (item.is_shared && item.is_steady == steady)
      (item.piece->offset ? request.copied : request.wanted).push_back(item.piece->checksum);
  }
  const std::vector<std::string> answer = session_.own().ask(request).all;
  const std::set<std::string> missing(answer.begin(), answer.end());
  std::vector<Item*> differing;
  for (Item& item : items_) {
    if (item.is_steady == steady && !item.piece->offset && missing.contains(item.piece->checksum))
      give_room(*differing.emplace_back(&item));
  }
  if (differing.empty()) return;
  if (gpu_) gpu_->await_copies();
  reserve();
  for (Item* item : differing) {
    unshared_.emplace(item->object, item->index);
    copy(*item);
  }
}

bool Capture::is_copying() const {
  return result_.valid() && result_.wait_for(0s) != std::future_status::ready;
}

void Capture::abandon() {
  result_ = {};
  await();
}

void Capture::await() {
  thread_ = {};
  items_.clear();
  state_ = {};
  if (result_.valid()) result_.get();
}

}  // namespace rankwise::checkpoint
