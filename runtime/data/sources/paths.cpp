#include "data/sources/paths.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <span>

#include "base/environment.h"
#include "base/strformat.h"

namespace rankwise::sources {
namespace {

constexpr std::size_t kMaxPathBytes = 4096;

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

void require_few(std::size_t files) {
  if (files > kMaxFiles) {
    throw ConfigError(strformat("a dataset may have at most {} files", kMaxFiles));
  }
}

std::vector<std::string> number_range(std::string_view first, std::string_view last) {
  constexpr std::int64_t kMax = 1'000'000'000'000;
  const std::int64_t from = parse_integer("the start of a range of paths", first, 0, kMax);
  const std::int64_t to = parse_integer("the end of a range of paths", last, from, kMax);
  require_few(to - from + 1);
  const std::size_t width = first.starts_with('0') ? first.size() : 1;
  std::vector<std::string> numbers;
  for (std::int64_t n = from; n <= to; ++n) numbers.push_back(strformat("{:0{}}", n, width));
  return numbers;
}

/// Nothing if the braces around `body` are ordinary characters.
std::vector<std::string> alternatives(std::string_view body) {
  const std::size_t dots = body.find("..");
  if (dots != std::string_view::npos && is_digits(body.substr(0, dots)) &&
      is_digits(body.substr(dots + 2))) {
    return number_range(body.substr(0, dots), body.substr(dots + 2));
  }
  std::vector<std::string> words;
  for (std::size_t comma = 0; (comma = body.find(',')) != std::string_view::npos;) {
    words.emplace_back(body.substr(0, comma));
    body.remove_prefix(comma + 1);
  }
  if (!words.empty()) words.emplace_back(body);
  return words;
}

void add_matches(const std::string& pattern, std::vector<std::string>& files) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> cleanup(&found, ::globfree);
  // Skipping a folder that cannot be read would lose its files in silence.
  const auto stop = [](const char*, int error) -> int {
    return error != ENOENT && error != ENOTDIR;
  };
  const int status = ::glob(pattern.c_str(), GLOB_NOSORT, stop, &found);
  if (status == GLOB_NOMATCH) throw DataError(pattern + ": no file matches");
  if (status != 0) throw DataError(pattern + ": a folder on the way cannot be read");
  const std::span matches(found.gl_pathv, found.gl_pathc);
  const auto first = files.insert(files.end(), matches.begin(), matches.end());
  std::sort(first, files.end());
}

void expand(const std::string& path, std::vector<std::string>& files) {
  require_few(files.size());
  if (::access(path.c_str(), F_OK) == 0) return files.push_back(path);
  for (std::size_t open = path.find('{'); open != std::string::npos;
       open = path.find('{', open + 1)) {
    const std::size_t close = path.find_first_of("{}", open + 1);
    if (close == std::string::npos) break;
    if (path[close] == '{') throw ConfigError(path + ": braces cannot be nested");
    const std::vector<std::string> words = alternatives(path.substr(open + 1, close - open - 1));
    for (const std::string& word : words) {
      expand(path.substr(0, open) + word + path.substr(close + 1), files);
    }
    if (!words.empty()) return;
  }
  if (path.find_first_of("*?[") == std::string::npos) return files.push_back(path);
  add_matches(path, files);
}

}  // namespace

std::vector<std::string> expand_paths(const Config& paths) {
  std::vector<std::string> files;
  for (const Config& entry : paths.is_list() ? paths.list() : Config::List{paths}) {
    const auto path = entry.as<std::string>();
    if (path.empty() || path.size() > kMaxPathBytes || path.find('\0') != std::string::npos) {
      throw ConfigError(strformat("a path must have 1 to {} bytes, none of them 0", kMaxPathBytes));
    }
    expand(path, files);
  }
  if (files.empty()) throw ConfigError("the list of paths is empty");
  require_few(files.size());
  return files;
}

}  // namespace rankwise::sources
