#include "agent/cli/flags.h"

#include <getopt.h>

#include <algorithm>
#include <cctype>
#include <deque>
#include <limits>
#include <sstream>

#include "base/seconds.h"
#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

/// getopt's code for flags[i] is this plus i, above every letter.
constexpr int kFirstCode = 256;

std::string with_underscores(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

/// getopt_long, unlike CLI11, stops at the command and takes abbreviations as torchrun does.
class GetoptTable {
 public:
  explicit GetoptTable(const std::vector<Flag>& flags) {
    int code = kFirstCode;
    for (const Flag& flag : flags) {
      const int has_value = flag.value_name.empty() ? no_argument : required_argument;
      for (const std::string& name : {flag.name, with_underscores(flag.name)}) {
        options_.push_back({names_.emplace_back(name).c_str(), has_value, nullptr, code});
      }
      if (flag.letter != 0) letters_.append(1, flag.letter).append(has_value != 0 ? ":" : "");
      ++code;
    }
    options_.emplace_back();
  }

  int next(std::span<char*> arguments) const {
    return ::getopt_long(static_cast<int>(arguments.size()), arguments.data(), letters_.c_str(),
                         options_.data(), nullptr);
  }

 private:
  std::string letters_ = "+:";
  std::deque<std::string> names_;
  std::vector<option> options_;
};

/// Why getopt did not take `word`.
std::string describe_refusal(const std::vector<Flag>& flags, const std::string& word) {
  if (::optopt >= kFirstCode) {
    return strformat("--{} takes no value", flags[::optopt - kFirstCode].name);
  }
  const std::string start = with_underscores(word.substr(0, word.find('=')));
  std::string matches;
  for (const Flag& flag : flags) {
    if (!with_underscores("--" + flag.name).starts_with(start)) continue;
    matches += (matches.empty() ? "--" : " or --") + flag.name;
  }
  return matches.empty() ? strformat("unknown flag {:.80}", word)
                         : strformat("{:.80} could be {}", word, matches);
}

void apply_variable(const Flag& flag, const std::string& prefix) {
  std::string name = prefix + with_underscores(flag.name);
  for (char& c : name) c = static_cast<char>(std::toupper(c));
  const std::string value = get_variable(name.c_str()).value_or("");
  if (value.empty() || (flag.value_name.empty() && parse_count(name, value) == 0)) return;
  flag.apply(name, value);
}

}  // namespace

std::vector<std::string> parse_flags(const std::vector<Flag>& flags, std::span<char*> arguments,
                                     const std::string& variable_prefix) {
  const GetoptTable table(flags);
  std::vector<std::pair<const Flag*, std::string>> given;
  ::optind = 0;
  for (int word = 1, code = 0; (code = table.next(arguments)) != -1; word = ::optind) {
    if (code == ':') throw ConfigError(strformat("{:.80} needs a value", arguments[word]));
    if (code == '?') throw ConfigError(describe_refusal(flags, arguments[word]));
    const Flag& flag = code >= kFirstCode ? flags[code - kFirstCode]
                                          : *std::ranges::find(flags, code, &Flag::letter);
    given.emplace_back(&flag, ::optarg != nullptr ? ::optarg : "");
  }
  for (const Flag& flag : flags) {
    const bool is_given = std::ranges::any_of(given, [&](auto& one) { return one.first == &flag; });
    if (!is_given && !variable_prefix.empty()) apply_variable(flag, variable_prefix);
  }
  for (const auto& [flag, value] : given) flag->apply("--" + flag->name, value);
  return {arguments.begin() + ::optind, arguments.end()};
}

std::string describe_flags(const std::vector<Flag>& flags) {
  std::string text;
  for (const Flag& flag : flags) {
    if (flag.help.empty()) continue;
    const std::string letter = flag.letter != 0 ? strformat("-{}, ", flag.letter) : "";
    text += strformat("  {:<30} {}\n", strformat("{}--{} {}", letter, flag.name, flag.value_name),
                      flag.help);
  }
  return text;
}

int parse_count(const std::string& source, const std::string& value) {
  return static_cast<int>(parse_integer(source, value, 0, std::numeric_limits<int>::max()));
}

std::vector<std::string> split_at_commas(const std::string& value) {
  std::vector<std::string> items;
  std::istringstream stream(value);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

std::vector<Flag> recovery_flags(LaunchOptions& options) {
  using Text = const std::string&;
  RestartPolicy& restart = options.restart;
  return {
      {"max-restarts", "N", "Failures to recover from (0)",
       [&](Text source, Text value) { restart.limit = parse_count(source, value); }},
      {"max-backoff", "SECONDS", "The longest wait between quick failures (30)",
       [&](Text source, Text value) { restart.max_backoff = parse_seconds(source, value); }},
      {"fatal-exit-codes", "A,B", "Exit codes that are never restarted",
       [&](Text source, Text value) {
         for (Text code : split_at_commas(value)) {
           restart.fatal_exit_codes.push_back(parse_count(source, code));
         }
       }},
      {"hang-timeout", "SECONDS", "Count this long without progress as a failure",
       [&](Text source, Text value) { restart.hang_timeout = parse_seconds(source, value); }},
      {"non-finite-steps", "N", "Roll back when the loss is not finite for this many reports",
       [&](Text source, Text value) {
         restart.non_finite_steps = parse_integer(source, value, 1, INT32_MAX);
       }},
      {"preload", "MODULE,...", "Import these once, and fork the ranks from that interpreter",
       [&](Text, Text value) {
         for (Text module : split_at_commas(value)) options.preload.push_back(module);
       }},
      {"grace-period", "SECONDS", "From a signal until nothing is left (30)",
       [&](Text source, Text value) { options.grace_period = parse_seconds(source, value); }},
  };
}

}  // namespace rankwise::agent
