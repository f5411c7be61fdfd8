#pragma once

#include <string>
#include <variant>

#include "storage/storage.h"

namespace rankwise::storage {

struct S3Url {
  std::string bucket;
  /// With no slash at either end; empty for the whole bucket.
  std::string prefix;

  bool operator==(const S3Url&) const = default;
};

/// A Path is absolute.
using Location = std::variant<Path, S3Url>;

/// Reads a path or a URL as people give it. Throws ConfigError for what it cannot be sure of.
Location parse_location(const std::string& text);

}  // namespace rankwise::storage
