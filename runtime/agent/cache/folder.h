#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/environment.h"

/// The folder in which a node's compilers keep their results. An empty name means that there is
/// none. It is only a cache, so nothing here throws for a file that comes or goes.
namespace rankwise::agent {

/// JAX writes to its part only on process 0.
inline constexpr std::string_view kJaxCache = "jax/";
/// The names of preload_learning.py's files begin so. They suit any processor.
inline constexpr std::string_view kLearnedImports = "imports-";

inline constexpr std::uint64_t kMaxCacheFileBytes = 512ULL << 20;
inline constexpr std::uint64_t kMaxCacheBytes = 4ULL << 30;
inline constexpr std::size_t kMaxCacheFiles = 100'000;

/// Points Inductor, Triton and JAX at it, unless their variables are set.
void add_cache_variables(Environment& environment, const std::string& folder);

/// The sizes of the files that nobody is writing, by their relative paths, up to the limits.
std::map<std::string, std::uint64_t> settled_files(const std::filesystem::path& folder,
                                                   std::string_view prefix);

/// Whether a path from a peer names something inside the folder.
bool stays_inside(std::string_view path);

/// After a kill. A linker writes in place, and half a library would fail every later attempt.
void discard_unfinished_libraries(const std::filesystem::path& folder);

}  // namespace rankwise::agent
