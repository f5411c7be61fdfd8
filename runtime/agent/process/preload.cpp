#include "agent/process/preload.h"

#include "base/process.h"

namespace rankwise::agent {
namespace {

constexpr const char* kBootstrap =
    "with open(4) as f: code, *parts = (compile(text, '<rankwise preload>', 'exec') "
    "for text in f.read().split('\\f'))\nexec(code)";

}  // namespace

std::optional<std::vector<std::string>> preload_command(const std::vector<std::string>& command,
                                                        const std::vector<std::string>& modules) {
  if (!is_python(command.at(0))) return std::nullopt;
  std::vector<std::string> result{command[0]};
  std::vector<std::string> target;
  auto word = command.begin() + 1;
  for (; target.empty() && word != command.end() && word->starts_with('-'); ++word) {
    // Flags may be joined, as in -um or -Wignore; the first that takes a value ends the word.
    const std::size_t valued = word->find_first_not_of("bBdEIOPqRsSuv", 1);
    if (word->size() == 1) return std::nullopt;
    if (valued != 1) result.push_back(word->substr(0, valued));
    if (valued == std::string::npos) continue;
    const std::string flag{'-', (*word)[valued]};
    std::string value = word->substr(valued + 1);
    if (value.empty() && ++word == command.end()) return std::nullopt;
    if (value.empty()) value = *word;
    if (flag == "-m" || flag == "-c") {
      target = {flag, value};
    } else if (flag == "-W" || flag == "-X") {
      result.insert(result.end(), {flag, value});
    } else {
      return std::nullopt;
    }
  }
  target.insert(target.end(), word, command.end());
  if (target.empty()) return std::nullopt;
  std::string names;
  for (const std::string& module : modules) names += (names.empty() ? "" : ",") + module;
  result.insert(result.end(), {"-c", kBootstrap, names});
  result.insert(result.end(), target.begin(), target.end());
  return result;
}

}  // namespace rankwise::agent
