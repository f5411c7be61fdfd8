#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>

#include "rankwise/buffer.h"
#include "rankwise/config.h"

namespace rankwise {
namespace checkpoint {
class Run;
struct RankState;
}  // namespace checkpoint

/// A whole checkpoint or snapshot.
struct Checkpoint {
  enum class Source { storage, memory, peer };

  /// The folder that the ranks filled. For an object store it is a local copy, which stays until
  /// the process ends or has asked for two other checkpoints; `save` returns none. A snapshot has
  /// none.
  std::filesystem::path path;
  std::int64_t run = 0;
  std::int64_t step = 0;
  /// Of the job that saved it.
  int world_size = 1;
  /// Its path or URL in storage; for a snapshot, a description.
  std::string location;
  /// Where this rank reads it: a snapshot is in this node's memory, or in another's.
  Source source = Source::storage;
};

struct CheckpointOptions {
  /// How many of a save's ancestors stay, itself included; empty to keep these saves for good.
  std::optional<int> keep = 3;
  /// A directory or one checkpoint, where a job with none of its own begins. It is only read.
  std::optional<std::filesystem::path> start_from;
  /// Accepts a folder that dies with the pod.
  bool ephemeral = false;
  /// Steps between snapshots; empty to pace them so that they cost at most 3% of the time.
  std::optional<std::int64_t> snapshot_every;
  /// How often the newest snapshot is written to storage, in the background.
  double persist_seconds = 600;
  /// Each node's snapshot also goes to another node, so that it survives the loss of its own.
  bool peer_copy = true;
};

struct SaveOptions {
  /// It is never pruned, and does not count towards `keep`.
  bool pin = false;
};

/// Numbered checkpoints in a folder that all ranks share, or under an s3:// URL if the program
/// links `rankwise::s3`. They hold the generators, what you `track`, and any files that you write.
/// A save that fails or is killed at any moment leaves the previous checkpoint usable.
///
///     Checkpoints checkpoints("/checkpoints");
///     checkpoints.track(loader);
///     checkpoints.track(weights, "weights", /*replicated=*/true);
///     if (const auto saved = checkpoints.resume()) step = saved->step;
///     ...
///     checkpoints.save(step);
///
/// The rank on which something goes wrong throws its own error, and the others throw PeerError.
/// Use it from one thread at a time.
class Checkpoints {
 public:
  using Write = std::function<void(const std::filesystem::path& folder)>;

  /// Collective: finds the latest snapshot or checkpoint that matches its checksums. Throws
  /// ConfigError if the directory is another job's.
  explicit Checkpoints(const std::filesystem::path& directory,
                       const CheckpointOptions& options = {});
  /// With no storage: only snapshots, which need Rankwise's agent and end with the job's pods.
  explicit Checkpoints(std::nullopt_t, const CheckpointOptions& options = {});
  Checkpoints(Checkpoints&&) noexcept;
  Checkpoints& operator=(Checkpoints&&) noexcept;
  /// Waits for a save in the background, unless an exception is passing.
  ~Checkpoints();

  /// The latest whole checkpoint, for a reader: it writes nothing and involves no other rank.
  static std::optional<Checkpoint> find_latest(const std::filesystem::path& directory);

  /// The number under which this run saves.
  std::int64_t run() const;
  /// The one that was found, and after a save or a snapshot, that one.
  std::optional<Checkpoint> latest() const;

  /// Saves and restores a loader, or anything else with `Config state_dict()` and
  /// `load_state_dict(Config)`, under a name of its own. It must outlive `save` and `resume` calls.
  template <class Stateful>
    requires requires(Stateful& object) { object.state_dict(); }
  void track(Stateful& object, const std::string& name = "loader") {
    add(name,
        {.get = [&object] { return object.state_dict(); },
         .set = [&object](const Config& state) { object.load_state_dict(state); }},
        std::nullopt);
  }
  /// The same for the numbers in a vector or an array; a vector gets the size that was saved.
  /// `replicated` says that all data-parallel replicas hold the same, which is then stored once and
  /// loads at any world size.
  template <std::ranges::contiguous_range Range>
    requires(!requires(Range& object) { object.state_dict(); })
  void track(Range& values, const std::string& name, bool replicated = false) {
    const auto view = [&values]([[maybe_unused]] std::optional<std::size_t> count) {
      if constexpr (requires { values.resize(0); }) {
        if (count) values.resize(*count);
      }
      return Buffer(values);
    };
    add(name, {.view = view}, replicated);
  }
  /// The same for host memory that stays where it is.
  void track(Buffer buffer, const std::string& name, bool replicated = false) {
    add(name, {.view = [buffer](std::optional<std::size_t>) { return buffer; }}, replicated);
  }
  /// The same for memory that must first be brought up to date, as from a GPU. `buffer` is called
  /// only when a save, a snapshot or a resume needs it.
  void track(const std::function<Buffer()>& buffer, const std::string& name,
             bool replicated = false) {
    add(name, {.view = [buffer](std::optional<std::size_t>) { return buffer(); }}, replicated);
  }

  /// Restores this rank's generators and what is tracked from `latest()`, or from the checkpoint of
  /// `step`, and returns it. Call it after the model is built and seeded. After a resize,
  /// generators are derived afresh, and a buffer that is not replicated throws ConfigError.
  std::optional<Checkpoint> resume(std::optional<std::int64_t> step = {});

  /// Collective: every rank calls `write`, if given, with a new folder for files of its own. When
  /// this returns, the checkpoint is in storage. It may take any time without counting as a hang.
  Checkpoint save(std::int64_t step, const Write& write = {}, const SaveOptions& options = {});
  /// Inside `write`, on any ranks: the save returns at once, and counts when `future` is ready.
  void commit_after(std::shared_future<void> future);
  /// Collective, for the end of every step: copies what is tracked into memory that outlives the
  /// ranks, if that is due, forced, the last step that was reported, or the job is stopping. Says
  /// whether it did. Needs `init`.
  bool snapshot(std::int64_t step, bool force = false);
  /// Collective: waits until a save with `commit_after` counts and the newest snapshot is in
  /// storage, and throws if either failed.
  void flush();

 private:
  /// An object has the first two, and a buffer the last, which resizes it if given a count.
  struct Tracked {
    std::function<Config()> get;
    std::function<void(const Config&)> set;
    std::function<Buffer(std::optional<std::size_t> count)> view;
  };

  void add(const std::string& name, Tracked tracked, std::optional<bool> replicated);
  checkpoint::RankState state() const;

  std::unique_ptr<checkpoint::Run> run_;
  std::map<std::string, Tracked> tracked_;
};

}  // namespace rankwise
