// The manifest of the only checkpoint in a directory.
#include <cstdint>
#include <fstream>

#include "rankwise/checkpoints.h"
#include "rankwise/log.h"
#include "support/temp_dir.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const rankwise::test::TempDir root;
  rankwise::set_log_level(rankwise::LogLevel::off);
  std::filesystem::create_directories(root.path() / "0/1/_rankwise");
  std::ofstream(root / "0/1/_rankwise/manifest.json")
      << std::string_view(reinterpret_cast<const char*>(data), size);
  try {
    rankwise::Checkpoints::find_latest(root.path());
  } catch (const rankwise::Error&) {  // NOLINT(bugprone-empty-catch): refusing is right
  }
  return 0;
}
