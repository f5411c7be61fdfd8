#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/errors.h"

namespace rankwise::test {

/// An empty folder that is removed with its contents.
class TempDir {
 public:
  TempDir() {
    std::string pattern = std::filesystem::temp_directory_path() / "rankwise-test-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) throw_errno("cannot make a temporary folder");
    path_ = pattern;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace rankwise::test
