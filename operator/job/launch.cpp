#include "job/launch.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/process.h"
#include "job/shell.h"

namespace rankwise::job {
namespace {

using Words = std::span<const CommandWord>;

constexpr std::array<std::string_view, 3> kNames{"Ranks", "Node", "Direct"};
constexpr int kMaxShellDepth = 4;

bool is_any(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_shell(std::string_view program) {
  return is_any(program, {"sh", "bash", "dash", "ash", "zsh"});
}

/// The launcher that these words begin with, if any.
std::optional<LauncherCall> launcher_of(Words words) {
  const std::string_view program = base_name(words[0].text);
  const std::string_view verb = words.size() > 1 ? std::string_view(words[1].text) : "";
  if (program == "torchrun") return LauncherCall::read("torchrun", words.subspan(1));
  if (program == "deepspeed") return LauncherCall::read("deepspeed", words.subspan(1));
  if (program == "rankwise" && verb == "run")
    return LauncherCall::read("torchrun", words.subspan(2));
  if (program == "accelerate" && verb == "launch") {
    return LauncherCall::read("accelerate", words.subspan(2));
  }
  return std::nullopt;
}

/// Drops what may stand before a program: assignments, keywords, and wrappers with their options.
Words from_program(Words words) {
  bool is_wrapped = false;
  for (; !words.empty(); words = words.subspan(1)) {
    const std::string& word = words[0].text;
    const std::string_view name = base_name(word);
    if (is_any(name, {"env", "time", "timeout", "nice", "ionice", "numactl", "taskset", "stdbuf",
                      "setsid", "sudo", "gosu", "tini", "dumb-init", "nsys", "strace", "eval",
                      "chrt", "prlimit", "xvfb-run"}) ||
        (words.size() > 1 && words[1].text == "run" &&
         is_any(name, {"uv", "conda", "mamba", "micromamba", "poetry", "pixi", "pipenv", "pdm"}))) {
      is_wrapped = true;
      continue;
    }
    const bool assigns = word.find('=') != std::string::npos && word.find('=') < word.find('/');
    if (assigns || is_any(name, {"exec", "command", "nohup", "if", "then", "else", "elif", "while",
                                 "until", "do", "{", "!"})) {
      continue;
    }
    const bool is_known = is_python(name) || is_shell(name) || name.ends_with(".py") ||
                          name.ends_with(".sh") || word.starts_with("./") || launcher_of(words);
    if (!is_wrapped || is_known) break;
  }
  return words;
}

std::optional<LauncherCall> launcher_under_python(Words arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i].text;
    if (!word.starts_with('-')) return launcher_of(arguments.subspan(i));
    if (word.starts_with("--")) continue;
    // Short options may be joined, as in -um; these four take the rest or the next word.
    const std::size_t option = word.find_first_of("mcWX");
    if (option == std::string_view::npos) continue;
    std::string_view value = word.substr(option + 1);
    if (value.empty() && ++i < arguments.size()) value = arguments[i].text;
    if (word[option] == 'c') break;
    if (word[option] != 'm') continue;
    if (!is_any(value, {"torch.distributed.run", "torch.distributed.launch",
                        "accelerate.commands.launch", "deepspeed.launcher.runner"})) {
      break;
    }
    const char* kind =
        value[0] == 't' ? "torchrun" : (value[0] == 'a' ? "accelerate" : "deepspeed");
    return LauncherCall::read(kind, arguments.subspan(i + 1));
  }
  return std::nullopt;
}

/// The script of `sh -c`; null if the shell runs a file.
const CommandWord* inline_script(Words arguments) {
  bool is_inline = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i].text;
    if (!word.starts_with('-') && !word.starts_with('+'))
      return is_inline ? &arguments[i] : nullptr;
    if (word.starts_with("--")) continue;
    is_inline = is_inline || word.find('c') != std::string_view::npos;
    if (word.find_first_of("oO") != std::string_view::npos) ++i;  // as in -o pipefail
  }
  return nullptr;
}

/// Such as `$LAUNCHER train.py`, or a wrapper that we do not know.
bool may_hide_launcher(Words command) {
  if (command.empty()) return false;
  const std::string& program = command[0].text;
  const auto is_torchrun = [](const CommandWord& word) {
    return base_name(word.text) == "torchrun";
  };
  return (program.starts_with('$') && program.find('/') == std::string::npos) ||
         (!is_any(program, {"echo", "printf", "which", "type", "pkill", "pgrep", "grep"}) &&
          std::ranges::any_of(command, is_torchrun));
}

std::optional<Launch> detect(Words line, int depth, std::vector<LauncherCall>& calls) {
  const Words words = from_program(line);
  if (words.empty()) return std::nullopt;
  const std::string_view program = base_name(words[0].text);
  if (auto call =
          is_python(program) ? launcher_under_python(words.subspan(1)) : launcher_of(words)) {
    calls.emplace_back(std::move(*call)).is_in_shell = depth > 0;
    return Launch::node;
  }
  if (is_python(program) || program.ends_with(".py")) return Launch::ranks;
  const CommandWord* script = is_shell(program) ? inline_script(words.subspan(1)) : nullptr;
  if (script == nullptr || depth == kMaxShellDepth) return std::nullopt;

  // A launcher anywhere decides. Python decides unless a script follows that may hide a launcher.
  std::optional<Launch> launch;
  bool is_in_doubt = false;
  for (const std::vector<ShellWord>& plain : split_script(script->text)) {
    std::vector<CommandWord> command;
    command.reserve(plain.size());
    for (const ShellWord& word : plain) {
      command.push_back({word, depth == 0 ? script->argument : std::nullopt});
    }
    const std::optional<Launch> found = detect(command, depth + 1, calls);
    const Words other = from_program(command);
    const bool is_script =
        !other.empty() && (other[0].text.ends_with(".sh") || is_shell(base_name(other[0].text)));
    if (found || is_script) launch = found;
    is_in_doubt = is_in_doubt || (!found && may_hide_launcher(other));
  }
  if (!calls.empty()) return Launch::node;
  return is_in_doubt ? std::nullopt : launch;
}

std::optional<Launch> detect(const std::vector<std::string>& line,
                             std::vector<LauncherCall>& calls) {
  std::vector<CommandWord> words;
  words.reserve(line.size());
  for (const std::string& word : line) words.push_back({{word, 0, word.size()}, words.size()});
  return detect(words, 0, calls);
}

}  // namespace

std::string_view name_of(Launch launch) { return kNames.at(static_cast<std::size_t>(launch)); }

std::optional<Launch> parse_launch(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Launch>(found - kNames.begin());
}

std::optional<Launch> detect_launch(const std::vector<std::string>& command_line) {
  std::vector<LauncherCall> calls;
  return detect(command_line, calls);
}

std::vector<LauncherCall> find_launchers(const std::vector<std::string>& command_line) {
  std::vector<LauncherCall> calls;
  detect(command_line, calls);
  return calls;
}

}  // namespace rankwise::job
