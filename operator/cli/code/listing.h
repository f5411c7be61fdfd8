#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace rankwise::cli {

/// The paths that git tracks or would add, less those that a .rankwiseignore names. Submodules and
/// other repositories inside are listed by their own rules. Throws Error.
std::set<std::string> list_project(const std::filesystem::path& folder);

}  // namespace rankwise::cli
