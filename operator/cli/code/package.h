#pragma once

#include <string>

namespace rankwise::cli {

/// A project folder, ready to travel.
struct Package {
  /// A protocol::Archive.
  std::string bytes;
  std::string digest;
  std::size_t files = 0;

  int parts() const;
  /// Such as "12 files, 4.1 KiB".
  std::string describe() const;
};

/// Throws ConfigError for a folder that is empty, unreadable or over a limit.
Package pack(const std::string& folder);

}  // namespace rankwise::cli
