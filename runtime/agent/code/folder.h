#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "protocol/archive.h"

namespace rankwise::agent {

/// The folder that ranks run in. What they and the setup have put there stays.
class CodeFolder {
 public:
  explicit CodeFolder(std::filesystem::path root) : root_(std::move(root)) {}

  /// Makes the shipped files those of `archive`, and returns the paths that have changed. Follows
  /// no link. Throws Error.
  std::vector<std::string> update(const protocol::Archive& archive);
  /// The new names of what the pod had written where the last update needed the place.
  const std::vector<std::string>& displaced() const { return displaced_; }

 private:
  bool is_reachable(const std::filesystem::path& folder, bool make);
  bool holds(const protocol::ArchiveEntry& entry) const;
  void write(const protocol::ArchiveEntry& entry);
  void set_aside(const std::filesystem::path& path);
  void remove(const std::filesystem::path& path);
  static void forget_bytecode(const std::filesystem::path& path);

  std::filesystem::path root_;
  std::set<std::string> shipped_;
  /// Within one update.
  std::set<std::filesystem::path> real_folders_;
  std::vector<std::string> displaced_;
};

}  // namespace rankwise::agent
