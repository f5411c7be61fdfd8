#include "base/gpus.h"

#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <sstream>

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

std::vector<std::string> visible_gpus(const Environment& environment) {
  // Under WSL, one device file stands for any number of GPUs.
  const bool is_wsl = ::access("/dev/dxg", F_OK) == 0;
  const int present = is_wsl ? 1 : count_gpu_files();
  std::vector<std::string> gpus;
  const auto chosen = environment.find("CUDA_VISIBLE_DEVICES");
  if (chosen == environment.end()) {
    while (std::ssize(gpus) < present) gpus.push_back(std::to_string(gpus.size()));
    return gpus;
  }
  std::istringstream entries(chosen->second);
  // CUDA ignores the list from its first invalid entry on, such as -1 or Slurm's NoDevFiles.
  for (std::string entry; present > 0 && std::getline(entries >> std::ws, entry, ',');) {
    const bool is_index = std::isdigit(entry[0]) != 0 &&
                          (is_wsl || std::strtol(entry.c_str(), nullptr, 10) < present);
    if (!is_index && !entry.starts_with("GPU-") && !entry.starts_with("MIG-")) break;
    gpus.push_back(entry);
  }
  return gpus;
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
