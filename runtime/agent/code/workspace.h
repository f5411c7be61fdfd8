#pragma once

#include <future>
#include <memory>
#include <optional>

#include "agent/code/exchange.h"
#include "agent/code/folder.h"
#include "agent/launch.h"
#include "agent/node/seams.h"
#include "agent/process/spawner.h"

namespace rankwise::agent {

/// Keeps the working folder at the version that the coordinator names. Inert without code.
class Workspace {
 public:
  /// Unpacks what the pod mounts. Throws Error.
  explicit Workspace(const LaunchOptions& options);

  void serve(Channel channel);
  bool has(const std::string& version) const;
  /// The next attempt will have it.
  void expect(const std::string& version) { expected_ = version; }
  /// This attempt has it.
  void require(const std::string& version, std::int64_t revision);

  struct Surroundings {
    Console& console;
    Spawner& spawner;
    bool has_ranks = false;
    std::optional<Destination> coordinator;
  };
  /// Holds up the spawner while the folder is not as it should be. Returns when to call it next.
  Deadline advance(const Surroundings& around, Time now);

 private:
  Deadline fetch(const std::string& version, const Surroundings& around, Time now);
  void switch_to(const std::string& version, const std::string& archive,
                 const Surroundings& around);

  const LaunchOptions& options_;
  CodeFolder folder_;
  /// Shared with the threads that serve it.
  std::shared_ptr<CodeShelf> shelf_ = std::make_shared<CodeShelf>();
  std::string present_, expected_, required_;
  std::int64_t revision_ = 0;
  /// The present version is to be unpacked again.
  bool is_due_ = false;
  std::future<void> fetch_;
  Time next_fetch_;
  int failures_ = 0;
};

}  // namespace rankwise::agent
