#pragma once

#include <filesystem>
#include <functional>
#include <string>

/// Stands in front of the C library, to strike at every change to a disk or an object store.
namespace rankwise::test {

/// `hook` runs before each change, in one thread at a time; true makes it fail as on a full disk.
void before_each_change(
    std::function<bool(const std::string& call, const std::filesystem::path& path)> hook);

}  // namespace rankwise::test
