#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "checkpoint/vault/link.h"
#include "checkpoint/vault/shelf.h"
#include "checkpoint/vault/writer.h"
#include "protocol/vault_link.h"

namespace rankwise::checkpoint::vault {

/// Answers the requests of messages.h, with a thread for each connection. Its threads use it until
/// the process ends, so it is never destroyed.
class Vault {
 public:
  using Tell = void (*)(const protocol::VaultNews& to_agent);
  Vault(int port, std::string secret, Tell tell)
      : greeting_{port, std::move(secret)}, tell_(tell) {}

  /// Until the connection ends. `session` is what a remote caller gave.
  void serve(Link link, const std::optional<std::string>& session);

  /// What is in storage, and the step of a snapshot here that is not.
  protocol::VaultNews news();
  /// Returns when the newest snapshot is in storage. A pod that leaves does nothing if the others
  /// have that snapshot without it.
  void flush(bool is_leaving);

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <class... Requests>
  bool dispatch(Link& link, const Json& message);
  /// False if it is no request that this caller may make.
  bool dispatch_for(const std::optional<std::string>& session, Link& link, const Json& message);

  Hello::Reply answer(const Hello& request);
  Done answer(Session request);
  Session answer(const GetSession&);
  Done answer(const Keep& request);
  Begin::Reply answer(const Begin& request) { return {shelf_.begin(request)}; }
  Checksums answer(const Compare& request) { return {shelf_.compare(request)}; }
  Done answer(Seal request);
  Status answer(const Poll& request);
  Locate::Reply answer(const Locate& request) { return shelf_.locate(request.id); }
  Done answer(const Flush& request);
  Done answer(const Exit& request);
  Done answer(const Release& request);
  Inventory answer(const List& request);
  Summarise::Reply answer(const Summarise& request);
  RankPart answer(const Describe& request) { return shelf_.describe(request.id, request.rank); }
  Done answer(const Restore& request);
  Done answer(const Write& request);
  Store::Reply answer(const Store& request) { return store_part(shelf_, session(), request); }
  Stored answer(const AwaitWrite& request);
  Done answer(const NoteStored& request);
  void answer(const Lend& request, Link& link);
  void answer(const Read& request, Link& link);
  void answer(Offer request, Link& link);

  Session session();
  void copy_to_peer(SnapshotId id, Span pod, const Session& session);
  void write(std::optional<SnapshotId> only, const Session& session);

  const Hello::Reply greeting_;
  const Tell tell_;
  Shelf shelf_;
  std::mutex flush_mutex_;
  std::mutex writer_mutex_;
  Writer writer_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Session session_;
  /// The local rank 0 that began it.
  int session_process_ = 0;
  /// The sockets on which a peer's part is arriving.
  std::set<int> arrivals_;
  Status status_;
  Clock::time_point written_at_ = Clock::now(), write_began_at_;
  bool is_leaving_ = false;
};

}  // namespace rankwise::checkpoint::vault
