#include "job/launch.h"

#include <algorithm>
#include <array>
#include <span>

#include "job/shell.h"

namespace rankwise::job {
namespace {

using Words = std::span<const std::string>;

constexpr std::array<std::string_view, 3> kNames{"Ranks", "Node", "Direct"};
constexpr int kMaxShellDepth = 4;

bool is_any(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_python(std::string_view program) {
  return program.starts_with("python") &&
         program.find_first_not_of("0123456789.", 6) == std::string_view::npos;
}

/// Drops what may stand before a program: assignments, keywords, and wrappers without options.
Words from_program(Words words) {
  const auto is_prefix = [](const std::string& word) {
    const bool assigns = word.find('=') != std::string::npos && word.find('=') < word.find('/');
    return assigns || is_any(base_name(word), {"exec", "env", "time", "nohup", "if", "then", "else",
                                               "elif", "while", "until", "do", "{", "!"});
  };
  return {std::ranges::find_if_not(words, is_prefix), words.end()};
}

bool is_launcher(Words words) {
  const std::string_view program = base_name(words[0]);
  const std::string_view verb = words.size() > 1 ? std::string_view(words[1]) : "";
  return is_any(program, {"torchrun", "deepspeed"}) ||
         (program == "accelerate" && verb == "launch") || (program == "rankwise" && verb == "run");
}

bool python_runs_launcher(Words arguments) {
  const auto is_launcher_module = [](std::string_view module) {
    return is_any(module, {"torch.distributed.run", "torch.distributed.launch",
                           "accelerate.commands.launch", "deepspeed.launcher.runner"});
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    if (!word.starts_with('-')) return is_launcher(arguments.subspan(i));
    if (word.starts_with("--")) continue;
    // Short options may be joined, as in -um; these four take the rest or the next word.
    const std::size_t option = word.find_first_of("mcWX");
    if (option == std::string_view::npos) continue;
    std::string_view value = word.substr(option + 1);
    if (value.empty() && ++i < arguments.size()) value = arguments[i];
    if (word[option] == 'm') return is_launcher_module(value);
    if (word[option] == 'c') return false;
  }
  return false;
}

/// The script of `sh -c`; empty if the shell runs a file.
std::string_view inline_script(Words arguments) {
  bool is_inline = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    if (!word.starts_with('-') && !word.starts_with('+')) return is_inline ? word : "";
    if (word.starts_with("--")) continue;
    is_inline = is_inline || word.find('c') != std::string_view::npos;
    if (word.find_first_of("oO") != std::string_view::npos) ++i;  // as in -o pipefail
  }
  return "";
}

std::optional<Launch> detect(Words line, int depth) {
  const Words words = from_program(line);
  if (words.empty()) return std::nullopt;
  const std::string_view program = base_name(words[0]);
  if (is_launcher(words)) return Launch::node;
  if (is_python(program)) {
    return python_runs_launcher(words.subspan(1)) ? Launch::node : Launch::ranks;
  }
  if (program.ends_with(".py")) return Launch::ranks;
  if (!is_any(program, {"sh", "bash", "dash", "ash", "zsh"}) || depth == kMaxShellDepth) {
    return std::nullopt;
  }

  // A launcher anywhere decides. Python decides unless a script follows that may hide a launcher.
  std::optional<Launch> launch;
  for (const auto& command : split_script(inline_script(words.subspan(1)))) {
    const std::optional<Launch> found = detect(command, depth + 1);
    if (found == Launch::node) return found;
    const Words other = from_program(command);
    const bool is_script = !other.empty() && (other[0].ends_with(".sh") ||
                                              is_any(base_name(other[0]), {"sh", "bash"}));
    if (found || is_script) launch = found;
  }
  return launch;
}

}  // namespace

std::string_view name_of(Launch launch) { return kNames.at(static_cast<std::size_t>(launch)); }

std::optional<Launch> parse_launch(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Launch>(found - kNames.begin());
}

std::optional<Launch> detect_launch(const std::vector<std::string>& command_line) {
  return detect(command_line, 0);
}

}  // namespace rankwise::job
