#include "cli/completion.h"

#include <algorithm>

#include "cli/cluster/connection.h"

namespace rankwise::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kCompleteFiles = ":0\n";
constexpr const char* kNoFiles = ":4\n";

/// What the words before the cursor have said.
struct Typed {
  const Grammar::Verb* verb = nullptr;
  std::vector<Grammar::Flag> flags;
  /// The flag whose value is being typed.
  std::optional<Grammar::Flag> open_flag;
  CommonOptions common;
  bool is_in_command = false;
};

void take_value(Typed& typed, const std::string& value) {
  const std::string& name = typed.open_flag->names.back();
  if (name == "--namespace") typed.common.ns = value;
  if (name == "--context") typed.common.cluster.context = value;
  if (name == "--kubeconfig") typed.common.cluster.kubeconfig = value;
  typed.open_flag.reset();
}

void open_flag(Typed& typed, const std::string& name) {
  for (const Grammar::Flag& flag : typed.flags) {
    if (flag.takes_value && std::ranges::count(flag.names, name) > 0) typed.open_flag = flag;
  }
}

Typed read_typed(const Grammar& grammar, const Words& words) {
  Typed typed{.flags = grammar.verbs.at("").flags};
  for (const std::string& word : words) {
    if (typed.open_flag) {
      take_value(typed, word);
    } else if (word.starts_with('-')) {
      typed.is_in_command = typed.is_in_command || word == "--";
      const auto equals = word.find('=');
      open_flag(typed, word.substr(0, equals));
      if (typed.open_flag && equals != word.npos) take_value(typed, word.substr(equals + 1));
    } else if (typed.verb == nullptr && grammar.verbs.contains(word)) {
      typed.verb = &grammar.verbs.at(word);
      typed.flags.insert(typed.flags.end(), typed.verb->flags.begin(), typed.verb->flags.end());
    }
  }
  return typed;
}

Words names_in_cluster(const CommonOptions& common, bool of_namespaces) {
  Connection connection(common);
  connection.client = connection.client.urgent(std::chrono::seconds(5));
  return connection.names_of(of_namespaces ? kube::Target{{"v1", "namespaces"}}
                                           : kube::Target{kJobs, connection.ns});
}

/// Each may have a description after a tab.
Words candidates_for(const Grammar& grammar, const Typed& typed, const std::string& word) try {
  Words candidates;
  if (typed.open_flag) {
    const std::string& value = typed.open_flag->value;
    if (value == "NAMESPACE") return names_in_cluster(typed.common, true);
    if (value == "CONTEXT") return kube::context_names(typed.common.cluster);
    if (value.find('|') != value.npos) return split(value, '|');
  } else if (word.starts_with('-')) {
    for (const auto& flag : typed.flags)
      candidates.push_back(flag.names.back() + '\t' + flag.description);
  } else if (typed.verb == nullptr) {
    for (const auto& [name, verb] : grammar.verbs) {
      if (!name.empty()) candidates.push_back(name + '\t' + verb.description);
    }
  } else if (typed.verb->takes_job) {
    return names_in_cluster(typed.common, false);
  }
  return candidates;
} catch (const Error&) {
  return {};
}

}  // namespace

std::string complete(const Grammar& grammar, Words words) {
  std::string word = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  if (const auto equals = word.find('='); word.starts_with('-') && equals != word.npos) {
    words.push_back(word.substr(0, equals));
    word.erase(0, equals + 1);
  }
  const Typed typed = read_typed(grammar, words);
  if (typed.is_in_command || (typed.open_flag && typed.open_flag->value == "FILE"))
    return kCompleteFiles;
  std::string answer;
  for (const std::string& candidate : candidates_for(grammar, typed, word)) {
    if (candidate.starts_with(word)) answer += harmless(candidate) + '\n';
  }
  return answer + kNoFiles;
}

}  // namespace rankwise::cli
