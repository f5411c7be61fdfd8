#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format/manifest.h"

/// A vault is the process in each pod that holds its snapshots, copies them to a peer and writes
/// them to storage. These are the requests that ranks and other vaults make of it. Each has its
/// name in `kName`, and its answer's type in `Reply`.
namespace rankwise::checkpoint::vault {

/// Later is greater. Each start of the ranks has a higher generation.
struct SnapshotId {
  std::int64_t generation = 0;
  std::int64_t serial = 0;

  auto operator<=>(const SnapshotId&) const = default;
};
void fields(SnapshotId& m, auto& field) { field("generation", m.generation)("serial", m.serial); }

struct Header {
  SnapshotId id;
  /// What it will be in storage.
  SaveId save;
  int world_size = 1;
  std::string topology;
  std::optional<std::int64_t> last_sound_step;
  Origin origin;
  /// The job has had no earlier state, in memory or in storage.
  bool is_first = false;
};
void fields(Header& m, auto& field) {
  field("id", m.id)("save", m.save)("worldSize", m.world_size)("topology", m.topology);
  field("lastSoundStep", m.last_sound_step)("origin", m.origin)("isFirst", m.is_first);
}

/// The bytes of one tensor. Pieces with the same checksum are held and sent once.
struct Piece {
  std::uint64_t size = 0;
  /// Empty for one from a GPU, until the vault has read it.
  std::string checksum;
  /// In the slot of the rank that describes it; unset if another rank of the pod copied it.
  std::optional<std::uint64_t> offset;
};
void fields(Piece& m, auto& field) {
  field("size", m.size)("checksum", m.checksum)("offset", m.offset);
}

struct RankPart {
  /// An encoded RankRecord.
  std::string record;
  /// By object, in the order of its tensors.
  std::map<std::string, std::vector<Piece>> pieces;
  /// The objects that were tracked with `replicated`.
  std::map<std::string, bool> declared;
};
void fields(RankPart& m, auto& field) {
  field("record", m.record)("pieces", m.pieces)("declared", m.declared);
}

/// The ranks of one pod. A vault has all of their state, or none.
struct Span {
  int first_rank = 0;
  int ranks = 1;

  bool contains(int rank) const { return rank >= first_rank && rank < first_rank + ranks; }
};
void fields(Span& m, auto& field) { field("firstRank", m.first_rank)("ranks", m.ranks); }

struct Address {
  std::string host;
  int port = 0;
  /// Ranks pass it on through their store, which takes the job's token.
  std::string secret;
};
void fields(Address& m, auto& field) { field("host", m.host)("port", m.port)("secret", m.secret); }

/// What is in storage.
struct Stored {
  /// No snapshot up to this one needs to be written.
  SnapshotId covers;
  std::optional<std::int64_t> step;
  /// Directory::line.
  std::string line;
};
void fields(Stored& m, auto& field) { field("covers", m.covers)("step", m.step)("line", m.line); }

struct Done {};
void fields(Done&, auto&) {}

// From the ranks of the vault's own pod.

/// Ends the last session, and whatever was left unfinished in it.
struct Hello {
  static constexpr const char* kName = "hello";
  struct Reply {
    int port = 0;
    std::string secret;
  };
  int process = 0;
};
void fields(Hello& m, auto& field) { field("process", m.process); }
void fields(Hello::Reply& m, auto& field) { field("port", m.port)("secret", m.secret); }

/// The vaults of one start of the ranks. Vaults of another session refuse each other.
struct Session {
  static constexpr const char* kName = "session";
  using Reply = Done;
  std::string id;
  /// By node rank.
  std::vector<Address> vaults;
  int own = 0;
  /// The vault that gets a copy of this pod's part.
  std::optional<int> peer;
  /// The one whose copy this vault gets.
  std::optional<int> ward;
  /// Empty without storage.
  std::string directory;
  std::optional<int> keep;
  /// Rank 0's, as JSON.
  std::string claimant;
  /// Those of pods that have given up their node ranks, which are only read. They are numbered on
  /// from `vaults`, and are released once this session has a snapshot of its own.
  std::vector<Address> former;

  bool is_former(int vault) const { return vault >= std::ssize(vaults); }
  const Address& address_of(int vault) const {
    return is_former(vault) ? former.at(vault - vaults.size()) : vaults.at(vault);
  }
};
/// What a caller gives a former vault in place of a session's id.
inline constexpr const char* kLaterSession = "later";
void fields(Session& m, auto& field) {
  field("id", m.id)("vaults", m.vaults)("own", m.own)("peer", m.peer)("ward", m.ward);
  field("directory", m.directory)("keep", m.keep)("claimant", m.claimant)("former", m.former);
}

/// For a pod's other ranks, which then need not each get every address from rank 0.
struct GetSession {
  static constexpr const char* kName = "getSession";
  using Reply = Session;
};
void fields(GetSession&, auto&) {}

/// Drops every snapshot but one.
struct Keep {
  static constexpr const char* kName = "keep";
  using Reply = Done;
  std::optional<SnapshotId> id;
  /// The attempt that resumes from it.
  std::optional<int> attempt;
};
void fields(Keep& m, auto& field) { field("id", m.id)("attempt", m.attempt); }

/// Asks for a rank's slot in a new snapshot, or for more room in it.
struct Begin {
  static constexpr const char* kName = "begin";
  struct Reply {
    int slot = 0;
  };
  Header header;
  /// The one other snapshot that stays.
  std::optional<SnapshotId> keep;
  Span pod;
  int rank = 0;
  std::uint64_t bytes = 0;
  /// About what the pod will hold once all its slots are in use.
  std::uint64_t pod_bytes = 0;
};
void fields(Begin& m, auto& field) {
  field("header", m.header)("keep", m.keep)("pod", m.pod)("rank", m.rank)("bytes", m.bytes)(
      "podBytes", m.pod_bytes);
}
void fields(Begin::Reply& m, auto& field) { field("slot", m.slot); }

/// The answer is the slot's descriptor.
struct Lend {
  static constexpr const char* kName = "lend";
  int slot = 0;
};
void fields(Lend& m, auto& field) { field("slot", m.slot); }

struct Checksums {
  std::vector<std::string> all;
};
void fields(Checksums& m, auto& field) { field("all", m.all); }

/// Tells which of `wanted` no rank of the pod has copied. If there are any to look for, it first
/// waits until each rank has compared as often as this one, or for the last time.
struct Compare {
  static constexpr const char* kName = "compare";
  using Reply = Checksums;
  SnapshotId id;
  int rank = 0;
  bool is_last = true;
  std::vector<std::string> copied, wanted;
};
void fields(Compare& m, auto& field) {
  field("id", m.id)("rank", m.rank)("isLast", m.is_last)("copied", m.copied)("wanted", m.wanted);
}

/// The rank has filled its slot. The vault does the rest, whatever becomes of the rank.
struct Seal {
  static constexpr const char* kName = "seal";
  using Reply = Done;
  SnapshotId id;
  int rank = 0;
  RankPart part;
};
void fields(Seal& m, auto& field) { field("id", m.id)("rank", m.rank)("part", m.part); }

struct Status {
  /// The last snapshot whose part is whole here and at the peer, and the CPU time that this took.
  SnapshotId whole;
  double cpu_seconds = 0;
  std::string copy_problem;

  std::optional<SnapshotId> writing;
  /// Since the last write ended, or else since the vault began.
  double seconds_since_write = 0;
  double seconds_writing = 0;
  std::string write_problem;
  /// Without its line.
  Stored stored;
};
void fields(Status& m, auto& field) {
  field("whole", m.whole)("cpuSeconds", m.cpu_seconds)("copyProblem", m.copy_problem)("writing",
                                                                                      m.writing);
  field("secondsSinceWrite", m.seconds_since_write)("secondsWriting", m.seconds_writing)(
      "writeProblem", m.write_problem)("stored", m.stored);
}

struct Poll {
  static constexpr const char* kName = "poll";
  using Reply = Status;
  /// Waits until this one is whole, or has a problem.
  std::optional<SnapshotId> until;
};
void fields(Poll& m, auto& field) { field("until", m.until); }

/// Returns when the newest snapshot is in storage.
struct Flush {
  static constexpr const char* kName = "flush";
  using Reply = Done;
};
void fields(Flush&, auto&) {}

/// It has no answer.
struct Exit {
  static constexpr const char* kName = "exit";
};
void fields(Exit&, auto&) {}

struct Place {
  int slot = 0;
  std::uint64_t offset = 0, size = 0;
};
void fields(Place& m, auto& field) { field("slot", m.slot)("offset", m.offset)("size", m.size); }

/// Where each piece lies, by its checksum.
struct Locate {
  static constexpr const char* kName = "locate";
  using Reply = std::map<std::string, Place>;
  SnapshotId id;
};
void fields(Locate& m, auto& field) { field("id", m.id); }

// From any rank or vault of the session.

struct Holding {
  Header header;
  std::vector<Span> parts;
  std::vector<int> resumed_in;
};
void fields(Holding& m, auto& field) {
  field("header", m.header)("parts", m.parts)("resumedIn", m.resumed_in);
}

struct Inventory {
  std::vector<Holding> snapshots;
  Stored stored;
  /// Its pod is ending.
  bool is_leaving = false;
};
void fields(Inventory& m, auto& field) {
  field("snapshots", m.snapshots)("stored", m.stored)("isLeaving", m.is_leaving);
}

struct List {
  static constexpr const char* kName = "list";
  using Reply = Inventory;
  /// First compares this one with its checksums, and drops the parts that differ.
  std::optional<SnapshotId> check;
};
void fields(List& m, auto& field) { field("check", m.check); }

/// What `summarise` gives for each rank of a part, as JSON.
struct Summarise {
  static constexpr const char* kName = "summarise";
  using Reply = std::vector<std::string>;
  SnapshotId id;
  int first_rank = 0;
};
void fields(Summarise& m, auto& field) { field("id", m.id)("firstRank", m.first_rank); }

struct Describe {
  static constexpr const char* kName = "describe";
  using Reply = RankPart;
  SnapshotId id;
  int rank = 0;
};
void fields(Describe& m, auto& field) { field("id", m.id)("rank", m.rank); }

/// The answer is the bare bytes.
struct Read {
  static constexpr const char* kName = "read";
  SnapshotId id;
  std::string checksum;
  std::uint64_t offset = 0, size = 0;
};
void fields(Read& m, auto& field) {
  field("id", m.id)("checksum", m.checksum)("offset", m.offset)("size", m.size);
}

/// The answer lists the pieces that the vault lacks. Their bare bytes follow it, and then Done.
struct Offer {
  static constexpr const char* kName = "offer";
  using Reply = Checksums;
  Header header;
  int first_rank = 0;
  std::vector<RankPart> ranks;
  /// The vault takes no part in this snapshot itself: its pod replaces the one that did.
  bool is_restore = false;
};
void fields(Offer& m, auto& field) {
  field("header", m.header)("firstRank", m.first_rank)("ranks", m.ranks)("isRestore", m.is_restore);
}

/// Has the vault offer a part to a pod's replacement.
struct Restore {
  static constexpr const char* kName = "restore";
  using Reply = Done;
  SnapshotId id;
  int first_rank = 0;
  int to = 0;
};
void fields(Restore& m, auto& field) { field("id", m.id)("firstRank", m.first_rank)("to", m.to); }

/// Has the vault lead a write to storage.
struct Write {
  static constexpr const char* kName = "write";
  using Reply = Done;
  /// With it, the answer comes at once. Without, it comes when the newest whole one is in storage.
  std::optional<SnapshotId> in_background;
  /// The caller's newest. If that is in storage, no other vault is asked anything.
  std::optional<SnapshotId> newest;
};
void fields(Write& m, auto& field) { field("inBackground", m.in_background)("newest", m.newest); }

/// Has the vault write the files of a part's ranks.
struct Store {
  static constexpr const char* kName = "store";
  struct Reply {
    /// Contents, as JSON.
    std::string contents;
    std::vector<std::string> with_tensors;
  };
  SnapshotId id;
  int first_rank = 0;
  std::string folder;
  /// As in Verdicts, with those of this part's ranks.
  std::string shared;
  std::vector<std::string> verdicts;
};
void fields(Store& m, auto& field) {
  field("id", m.id)("firstRank", m.first_rank)("folder", m.folder);
  field("shared", m.shared)("verdicts", m.verdicts);
}
void fields(Store::Reply& m, auto& field) {
  field("contents", m.contents)("withTensors", m.with_tensors);
}

/// Waits for a write that the vault leads, and tells what is in storage.
struct AwaitWrite {
  static constexpr const char* kName = "awaitWrite";
  using Reply = Stored;
};
void fields(AwaitWrite&, auto&) {}

struct NoteStored {
  static constexpr const char* kName = "noteStored";
  using Reply = Done;
  Stored stored;
};
void fields(NoteStored& m, auto& field) { field("stored", m.stored); }

/// Ends a former vault, unless it is in use again. It has no answer.
struct Release {
  static constexpr const char* kName = "release";
  /// The caller's.
  std::int64_t generation = 0;
};
void fields(Release& m, auto& field) { field("generation", m.generation); }

}  // namespace rankwise::checkpoint::vault
