#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Pure parsers over a tar file's bytes (V7, ustar, GNU, PAX or Solaris). They throw a DataError
/// with the cause.
namespace rankwise::sources {

struct TarMember {
  std::string name;
  std::string_view data;
};

/// The next regular file from `offset`, which moves past it. Nothing at the end of the archive.
std::optional<TarMember> next_tar_member(std::string_view archive, std::uint64_t& offset);

/// Adjacent members with one key, which is the path up to the first dot of the file name.
struct TarSample {
  std::string key;
  /// Named by what follows that dot, in lower case.
  std::vector<TarMember> fields;
};

/// Where to start reading each sample. Checks every header of the archive.
std::vector<std::uint64_t> index_tar_samples(std::string_view archive);
TarSample read_tar_sample(std::string_view archive, std::uint64_t offset);

}  // namespace rankwise::sources
