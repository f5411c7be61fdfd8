#pragma once

#include <filesystem>
#include <string>

#include "net/channel.h"

/// Copies one cache folder's files into another, after the greeting. Both ends block.
///
///     asks      "PROCESSOR PREFIX"      and gets a line "SIZE PATH" for each file on offer
///     asks      "PATH"                  and gets its bytes in pieces, and an empty piece
namespace rankwise::agent {

/// Compiled code may use any instruction of the machine that made it.
std::string processor_mark();

/// Returns when the other end hangs up, or is too slow.
void serve_cache(Channel& channel, const std::filesystem::path& folder,
                 const std::string& processor);

/// Fetches the files under `prefix` that `folder` lacks, or has shorter, and says how many. Each
/// appears whole or not at all. Throws Error.
std::size_t fetch_cache(Channel& channel, const std::filesystem::path& folder,
                        const std::string& processor, std::string_view prefix);

}  // namespace rankwise::agent
