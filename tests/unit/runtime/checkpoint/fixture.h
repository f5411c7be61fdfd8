#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "rankwise/checkpoints.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise {

namespace fs = std::filesystem;
using test::error_of;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

struct Holder {
  Config state_dict() const { return state; }
  void load_state_dict(const Config& saved) { state = saved; }
  Config state;
};

class InDirectory : public ::testing::Test {
 protected:
  static Checkpoint save(Checkpoints& checkpoints, std::int64_t step,
                         const SaveOptions& options = {}) {
    const auto write = [](const fs::path& folder) {
      fs::create_directory(folder / "shards");
      std::ofstream(folder / "shards/model") << "weights";
    };
    return checkpoints.save(step, write, options);
  }
  static void fail_to_save(Checkpoints& checkpoints, std::int64_t step) {
    const auto write = [](const fs::path& folder) {
      std::ofstream(folder / "half") << "wei";
      throw std::length_error("no room");
    };
    EXPECT_THROW(checkpoints.save(step, write), std::length_error);
  }
  /// One whole run, which resumes first.
  void train(const std::vector<int>& steps, const CheckpointOptions& options = {}) const {
    Checkpoints checkpoints(root_, options);
    checkpoints.resume();
    for (const int step : steps) save(checkpoints, step);
  }

  std::vector<std::string> folders() const {
    std::vector<std::string> names;
    for (const auto& run : fs::directory_iterator(root_)) {
      if (run.path().filename() == "_rankwise" || !run.is_directory()) continue;
      for (const auto& step : fs::directory_iterator(run))
        names.push_back(step.path().lexically_relative(root_));
    }
    return names;
  }
  std::string latest() const {
    return Checkpoints::find_latest(root_).value().path.lexically_relative(root_);
  }
  void copy(const fs::path& from, const fs::path& to) const {
    fs::create_directories((root_ / to).parent_path());
    fs::copy(root_ / from, root_ / to, fs::copy_options::recursive);
  }
  void zero(const fs::path& file) const {
    const std::string zeros(fs::file_size(root_ / file), '\0');
    std::ofstream(root_ / file) << zeros;
  }

  test::TempDir temp_;
  fs::path root_ = temp_.path() / "not/yet/there/";
};

}  // namespace rankwise
