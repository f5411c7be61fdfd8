#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "rankwise/config.h"

namespace rankwise {
namespace checkpoint {
class Run;
}

/// A whole checkpoint.
struct Checkpoint {
  /// The folder that the ranks filled.
  std::filesystem::path path;
  std::int64_t run = 0;
  std::int64_t step = 0;
  /// Of the job that saved it.
  int world_size = 1;
};

struct CheckpointOptions {
  /// How many whole checkpoints stay in the directory; empty for all of them.
  std::optional<int> keep = 3;
};

/// Numbered checkpoints in a directory that all ranks share. You write the model; the generators
/// and whatever you `track` are stored with it. A save that fails or is killed at any moment
/// leaves the previous checkpoint usable.
///
///     Checkpoints checkpoints("/checkpoints");
///     checkpoints.track(loader);
///     if (const auto saved = checkpoints.resume()) model.load(saved->path / "model.bin");
///     ...
///     checkpoints.save(step, [&](const std::filesystem::path& folder) {
///       if (state.is_main_process()) model.save(folder / "model.bin");
///     });
///
/// The rank on which something goes wrong throws its own error, and the others throw PeerError.
/// Use it from one thread at a time.
class Checkpoints {
 public:
  /// Collective: claims the next run number and finds the latest checkpoint.
  explicit Checkpoints(const std::filesystem::path& directory,
                       const CheckpointOptions& options = {});
  Checkpoints(Checkpoints&&) noexcept;
  Checkpoints& operator=(Checkpoints&&) noexcept;
  ~Checkpoints();

  /// The latest whole checkpoint, for a reader: it writes nothing and involves no other rank.
  static std::optional<Checkpoint> find_latest(const std::filesystem::path& directory);

  std::int64_t run() const;
  /// The one that was found, and after a save, that one.
  std::optional<Checkpoint> latest() const;

  /// Saves and restores a loader, or anything else with `Config state_dict()` and
  /// `load_state_dict(Config)`, under a name of its own. It must outlive `save` and `resume` calls.
  template <class Stateful>
  void track(Stateful& object, const std::string& name = "loader") {
    add(name, {[&object] { return object.state_dict(); },
               [&object](const Config& state) { object.load_state_dict(state); }});
  }

  /// Restores this rank's generators and what is tracked from `latest()`, and returns it. Call it
  /// after the model is built and seeded. After a resize, generators are derived afresh and tracked
  /// objects get the state of rank 0.
  std::optional<Checkpoint> resume();

  /// Collective: every rank calls `write` with the same new folder. When this returns, all that
  /// they wrote and closed there is on disk. It may take any time without counting as a hang.
  Checkpoint save(std::int64_t step,
                  const std::function<void(const std::filesystem::path& folder)>& write);

 private:
  struct Tracked {
    std::function<Config()> get;
    std::function<void(const Config&)> set;
  };

  void add(const std::string& name, Tracked tracked);

  std::unique_ptr<checkpoint::Run> run_;
  std::map<std::string, Tracked> tracked_;
};

}  // namespace rankwise
