#include "base/gpus.h"

#include <cctype>
#include <filesystem>

namespace rankwise {

int count_gpu_files() {
  int count = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev", ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && std::isdigit(name[6]) != 0) ++count;
  }
  return count;
}

bool was_allotted_gpus(const Environment& environment) {
  const auto given = environment.find("NVIDIA_VISIBLE_DEVICES");
  return given != environment.end() &&
         (given->second.starts_with("GPU-") || given->second.starts_with("MIG-"));
}

bool hides_gpus(const Environment& environment) {
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  return visible != environment.end() &&
         (visible->second.empty() || visible->second.starts_with('-'));
}

}  // namespace rankwise
