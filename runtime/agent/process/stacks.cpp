#include "agent/process/stacks.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <sstream>
#include <utility>

#include "agent/frameworks/torch.h"
#include "agent/process/process_tree.h"
#include "agent/timing.h"
#include "base/system.h"

namespace rankwise::agent {
namespace {

namespace fs = std::filesystem;

constexpr int kStackSignal = 60;
constexpr Seconds kPatience{2};
constexpr Seconds kPollInterval{0.02};

struct Offer {
  pid_t pid = 0;
  std::string file;
};

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone); entry != end(entry); entry.increment(gone))
    paths.push_back(entry->path());
  return paths;
}

int depth_of(pid_t pid) {
  int depth = 0;
  for (; pid > 1; pid = parent_of(pid)) ++depth;
  return depth;
}

/// Loader workers and their template have the rank's variables too.
auto remoteness(pid_t pid) {
  return std::pair(command_of(pid).find("rankwise._template") != std::string::npos, depth_of(pid));
}

std::map<int, Offer> find_offers() {
  std::map<int, Offer> offers;
  for (const fs::path& process : entries_of("/proc")) {
    const std::string name = process.filename();
    for (const fs::path& file : entries_of(process / "fd")) {
      std::error_code gone;
      std::istringstream target(fs::read_symlink(file, gone).string());
      constexpr std::string_view kPrefix = "/dev/shm/rankwise-stack-";
      if (!target.view().starts_with(kPrefix)) continue;
      int rank = -1;
      pid_t pid = 0;
      (target.ignore(kPrefix.size()) >> rank).ignore() >> pid;
      // A fork has its parent's file, and the signal would end a process that has let it go.
      if (rank < 0 || std::to_string(pid) != name || !catches_signal(pid, kStackSignal)) continue;
      if (!offers.contains(rank) || remoteness(pid) < remoteness(offers[rank].pid))
        offers[rank] = {pid, file};
    }
  }
  return offers;
}

std::string frames_in(const std::string& dump) {
  std::string frames;
  for (const std::string& frame : python_stack(dump).value_or(PythonStack()).frames)
    frames += frame + '\n';
  return frames;
}

}  // namespace

std::string site_folder_of(const std::string& program) {
  return fs::path(program).parent_path() / "rankwise-site";
}

void offer_stacks(Environment& environment) {
  std::error_code missing;
  const std::string folder = site_folder_of(fs::read_symlink("/proc/self/exe", missing));
  if (missing || !fs::is_directory(folder, missing)) return;
  std::string& path = environment["PYTHONPATH"];
  path = path.empty() ? folder : folder + ":" + path;
}

std::map<int, std::string> collect_stacks() {
  const std::map<int, Offer> offers = find_offers();
  for (const auto& [rank, offer] : offers) {
    if (::truncate(offer.file.c_str(), 0) == 0) ::tgkill(offer.pid, offer.pid, kStackSignal);
  }
  std::map<int, std::string> stacks;
  const Deadline deadline = deadline_after(kPatience);
  for (bool is_settled = false; !is_settled && Clock::now() < deadline;) {
    sleep_until(deadline_after(kPollInterval));
    is_settled = true;
    for (const auto& [rank, offer] : offers) {
      const std::string frames = frames_in(read_small_file(offer.file));
      if (std::exchange(stacks[rank], frames) != frames || frames.empty()) is_settled = false;
    }
  }
  return stacks;
}

}  // namespace rankwise::agent
