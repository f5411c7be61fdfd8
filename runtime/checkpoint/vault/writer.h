#pragma once

#include <functional>
#include <memory>

#include "checkpoint/directory/directory.h"
#include "checkpoint/vault/shelf.h"

/// A snapshot becomes a checkpoint. One vault leads: it prepares the folder, has the vault of each
/// part store that part's files, and writes the manifest from their receipts. Failures throw Error.
namespace rankwise::checkpoint::vault {

Store::Reply store_part(Shelf& shelf, const Session& session, const Store& request);

/// Not thread-safe.
class Writer {
 public:
  /// Writes `only`, or else the newest whole snapshot, unless that is in storage. It commits only
  /// if `is_current` still holds by then.
  void write(const Session& session, std::optional<SnapshotId> only,
             const std::function<bool()>& is_current);

 private:
  Directory& directory_of(const Session& session);

  std::string claimant_;
  std::unique_ptr<Storage> storage_;
  std::unique_ptr<Directory> directory_;
};

}  // namespace rankwise::checkpoint::vault
