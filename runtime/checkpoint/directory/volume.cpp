#include "checkpoint/directory/volume.h"

#include <algorithm>
#include <sstream>

#include "base/environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "protocol/variables.h"

namespace rankwise::checkpoint {
namespace {

using storage::Path;

struct Mount {
  /// The folder of its file system that is mounted.
  std::string source;
  Path point = "/";
  std::string type;
};

/// The kernel writes a space as \040.
std::string unescaped(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos && at + 3 < text.size();
       at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1,
                 static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return text;
}

bool lies_in(const Path& folder, const Path& parent) {
  return std::ranges::mismatch(parent, folder).in1 == parent.end();
}

Mount mount_of(const Path& folder, const std::string& mountinfo) {
  Mount deepest;
  std::istringstream lines(mountinfo);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string word, source, point, type;
    fields >> word >> word >> word >> source >> point;
    while (fields >> word && word != "-") continue;
    fields >> type;
    const Path path = unescaped(point);
    if (lies_in(folder, path) && lies_in(path, deepest.point)) deepest = {source, path, type};
  }
  return deepest;
}

bool is_listed(const Path& point, const std::string& listed) {
  std::istringstream paths(listed);
  for (std::string path; std::getline(paths, path, ':');) {
    if ((Path("/") / path / "").lexically_normal() == point / "") return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> ephemeral_place(const Path& folder, const std::string& mountinfo,
                                           const std::string& listed) {
  const Mount mount = mount_of(folder, mountinfo);
  if (mount.point == "/") return "the container's own file system, with no volume behind it";
  // The operator does not see the volumes that a webhook adds.
  if (is_listed(mount.point, listed) || (mount.type == "tmpfs" && mount.source == "/") ||
      mount.source.find("/kubernetes.io~empty-dir/") != std::string::npos) {
    return strformat("the ephemeral volume at {}", mount.point.native());
  }
  return std::nullopt;
}

void require_lasting(const Path& folder) {
  if (!get_variable(protocol::kSet) || !get_variable("KUBERNETES_SERVICE_HOST")) return;
  const std::optional<std::string> place = ephemeral_place(
      std::filesystem::weakly_canonical(folder), read_small_file("/proc/self/mountinfo"),
      get_variable(protocol::kEphemeralMounts).value_or(""));
  if (!place) return;
  throw ConfigError(
      strformat("the checkpoints in {} would die with this pod: that is {}. Mount a persistent "
                "volume there or give an s3:// URL, or accept the loss with ephemeral=True",
                folder.native(), *place));
}

}  // namespace rankwise::checkpoint
