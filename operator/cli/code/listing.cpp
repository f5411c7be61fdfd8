#include "cli/code/listing.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/errors.h"
#include "base/strformat.h"
#include "cli/program.h"
#include "cli/terminal.h"

namespace rankwise::cli {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* kOwnIgnoreFile = ".rankwiseignore";

/// git, in one folder.
class Git {
 public:
  /// A folder that no repository holds, or that its repository ignores, gets an empty one
  /// elsewhere.
  explicit Git(fs::path folder) : folder_(std::move(folder)), environment_(current_environment()) {
    // As in a hook, which would point every call at one repository.
    for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"})
      environment_.erase(name);
    if (fs::exists(folder_ / ".git") || (is_in_a_repository() && !is_ignored())) return;
    std::string name = fs::temp_directory_path() / "rankwise-git-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot make " + name);
    scratch_ = name;
    fs::create_directory(scratch_ / "objects");
    fs::create_directory(scratch_ / "refs");
    std::ofstream(scratch_ / "HEAD") << "ref: refs/heads/main\n";
    environment_["GIT_DIR"] = scratch_;
    environment_["GIT_WORK_TREE"] = folder_;
  }
  Git(const Git&) = delete;
  Git& operator=(const Git&) = delete;
  ~Git() {
    if (std::error_code ignored; !scratch_.empty()) fs::remove_all(scratch_, ignored);
  }

  Words list(const Words& flags) const {
    Words arguments{"ls-files", "-z", "--cached", "--others"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const ProgramResult result = run(arguments);
    // It only warns of a folder that it cannot read.
    if (result.exit_code != 0 || result.err.find("could not open directory") != std::string::npos)
      throw Error(strformat("git cannot list {}: {}", folder_.string(), result.err));
    return split(result.out, '\0');
  }

 private:
  ProgramResult run(Words arguments) const {
    arguments.insert(arguments.begin(), {"git", "-C", folder_});
    Environment environment = environment_;
    environment["LC_ALL"] = "C";
    return run_program(arguments, {}, environment);
  }

  bool is_in_a_repository() const {
    for (fs::path above = folder_; above != above.parent_path();) {
      above = above.parent_path();
      if (fs::exists(above / ".git")) return true;
    }
    return false;
  }

  bool is_ignored() const { return run({"check-ignore", "--quiet", folder_}).exit_code == 0; }

  fs::path folder_, scratch_;
  Environment environment_;
};

void drop_with_contents(std::set<std::string>& paths, const std::string& ignored) {
  paths.erase(ignored);
  const std::string prefix = ignored.ends_with('/') ? ignored : ignored + '/';
  for (auto path = paths.lower_bound(prefix); path != paths.end() && path->starts_with(prefix);)
    path = paths.erase(path);
}

}  // namespace

std::set<std::string> list_project(const fs::path& folder) {
  const Git git(fs::canonical(folder));
  const Words listed = git.list({"--exclude-standard"});
  std::set<std::string> paths(listed.begin(), listed.end());
  const auto is_own_ignore_file = [](const fs::path& path) {
    return path.filename() == kOwnIgnoreFile;
  };
  if (fs::exists(folder / kOwnIgnoreFile) || std::ranges::any_of(listed, is_own_ignore_file)) {
    for (const std::string& ignored :
         git.list({"--ignored", strformat("--exclude-per-directory={}", kOwnIgnoreFile)}))
      drop_with_contents(paths, ignored);
  }
  std::set<std::string> files;
  for (std::string path : paths) {
    if (path.ends_with('/')) path.pop_back();
    const fs::file_status status = fs::symlink_status(folder / path);
    if (fs::is_regular_file(status) || fs::is_symlink(status)) {
      files.insert(path);
    } else if (fs::is_directory(status) && fs::exists(folder / path / ".git")) {
      for (const std::string& inner : list_project(folder / path))
        files.insert(strformat("{}/{}", path, inner));
    }
  }
  // The index may still list the files of a folder that has become a link.
  std::erase_if(files, [&](const std::string& path) {
    for (std::size_t end = path.find('/'); end != path.npos; end = path.find('/', end + 1)) {
      if (files.contains(path.substr(0, end))) return true;
    }
    return false;
  });
  return files;
}

}  // namespace rankwise::cli
