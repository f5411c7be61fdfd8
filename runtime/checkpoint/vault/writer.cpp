#include "checkpoint/vault/writer.h"

#include "base/strformat.h"
#include "checkpoint/files/user_files.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/state/state_writer.h"
#include "checkpoint/vault/link.h"
#include "checkpoint/vault/records.h"
#include "checkpoint/vault/survey.h"

namespace rankwise::checkpoint::vault {
namespace {

/// `used` gets the checksum of each piece that is read.
RankState state_of(Shelf& shelf, SnapshotId id, const RankPart& part, const RankRecord& record,
                   std::set<std::string>& used) {
  RankState state;
  for (const auto& [name, object] : record.tracked) {
    ObjectState& given = state.tracked[name];
    for (const TensorRecord& tensor : object.tensors) given.tensors.push_back(tensor.info);
    given.source = [&shelf, &part, &used, id, of = name](std::size_t index) {
      return shelf.piece(id, *used.insert(part.pieces.at(of).at(index).checksum).first);
    };
  }
  return state;
}

}  // namespace

Store::Reply store_part(Shelf& shelf, const Session& session, const Store& request) {
  const std::unique_ptr<Storage> storage = storage::open(session.directory);
  const Shelf::Part part = shelf.part(request.id, request.first_rank);
  const Config shared = Config::parse(request.shared);
  Contents contents;
  std::set<std::string> with_tensors, used;
  for (int i = 0; i < std::ssize(part.ranks); ++i) {
    const int rank = request.first_rank + i;
    RankRecord record =
        record_of(part.ranks[i], part.header, rank, shared, Config::parse(request.verdicts.at(i)));
    for (const auto& [name, object] : record.tracked) {
      if (!object.tensors.empty()) with_tensors.insert(name);
    }
    const RankState state = state_of(shelf, request.id, part.ranks[i], record, used);
    merge_into(contents, write_state(*storage, request.folder, rank, std::move(record), state));
  }
  for (const std::string& checksum : used) {
    if (checksum_of(shelf.piece(request.id, checksum).bytes) != checksum)
      throw Error("the snapshot changed while it was written");
  }
  return {to_config(contents).dump(), {with_tensors.begin(), with_tensors.end()}};
}

void Writer::write(const Session& session, std::optional<SnapshotId> only,
                   const std::function<bool()>& is_current) {
  const auto is_wanted = [&](const Header& header) {
    return only.value_or(header.id) == header.id;
  };
  const Inventories inventories = take_inventories(session);
  const Stored stored = newest_stored(inventories);
  const std::optional<Whole> newest = newest_whole(inventories, is_wanted);
  if (newest && newest->header.id <= stored.covers) return announce(session, stored);
  const std::optional<Whole> snapshot = newest_sound(session, inventories, is_wanted);
  if (!snapshot) throw Error("no snapshot is whole: a part was lost with its node and its copy");
  const Header& header = snapshot->header;
  if (header.id <= stored.covers) return announce(session, stored);

  Directory& directory = directory_of(session);
  directory.follow(stored.line);
  directory.begin_run_at(header.save.key.run);
  Manifest manifest{.self = {directory.prepare(header.save.key.step), header.save.id},
                    .world_size = header.world_size,
                    .topology = header.topology,
                    .is_snapshot = true,
                    .last_sound_step = header.last_sound_step,
                    .origin = header.origin};
  const Verdicts verdicts = verdicts_of(gather_summaries(session, *snapshot), header);
  const std::string shared = verdicts.shared.dump();
  std::vector<Store::Reply> receipts(snapshot->parts.size());
  ask_each(receipts.size(), [&](int i) {
    const auto& [pod, vaults] = snapshot->parts[i];
    receipts[i] =
        Link::remote(session, vaults.front())
            .ask(Store{header.id, pod.first_rank, manifest.self.key.folder(), shared,
                       texts_of(std::span(verdicts.by_rank).subspan(pod.first_rank, pod.ranks))});
  });
  for (const Store::Reply& receipt : receipts) {
    merge_into(manifest.contents, contents_from(Config::parse(receipt.contents)));
    manifest.with_tensors.insert(receipt.with_tensors.begin(), receipt.with_tensors.end());
  }
  if (!is_current()) throw Error("the ranks have started again");
  directory.commit(manifest, {});
  announce(session, {header.id, header.save.key.step, directory.line()});
}

Directory& Writer::directory_of(const Session& session) {
  if (directory_ && claimant_ == session.claimant) return *directory_;
  directory_.reset();
  storage_ = storage::open(session.directory);
  directory_ = std::make_unique<Directory>(*storage_, session.keep,
                                           claimant_from(Config::parse(session.claimant)));
  claimant_ = session.claimant;
  return *directory_;
}

}  // namespace rankwise::checkpoint::vault
