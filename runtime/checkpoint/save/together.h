#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/storage.h"

/// Collectives in which ranks first do slow work. The rank whose work fails throws its own error,
/// and the others PeerError.
namespace rankwise::checkpoint {

using Work = std::function<std::string()>;

/// The chosen ranks work, and all get the result of the lowest that has one.
std::string together(const std::string& call, bool chosen, const Work& work);
/// All ranks work, and those that want to get every result.
std::vector<std::string> gather_together(const std::string& call, bool wants_all, const Work& work);
/// Rank 0 works out a value for each rank, and every rank gets its own.
std::string deal_together(const std::string& call,
                          const std::function<std::vector<std::string>()>& work);

/// Waits for what rank 0 made, which a network file system may show a moment late. Throws
/// ConfigError if this rank has other storage.
void await_shared(const storage::Storage& storage, const std::string& folder,
                  const std::string& name);

}  // namespace rankwise::checkpoint
