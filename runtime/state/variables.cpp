#include "state/variables.h"

#include <algorithm>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise {
namespace {

std::string join(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : ", ").append(item);
  return text;
}

}  // namespace

std::string Variables::peek(Names names) const {
  const auto* variable = find(names);
  return variable != nullptr ? variable->second : "";
}

std::optional<std::string> Variables::text(Names names) {
  const auto* variable = find(names);
  if (variable == nullptr) return std::nullopt;
  std::string entry = strformat("{}={:.80}", variable->first, variable->second);
  if (std::ranges::find(read_, entry) == read_.end()) read_.push_back(std::move(entry));
  return variable->second;
}

std::optional<int> Variables::number(Names names, int min, int max) {
  const std::optional<std::string> value = text(names);
  if (!value) return std::nullopt;
  return static_cast<int>(parse_integer(find(names)->first, *value, min, max));
}

void Variables::require(std::initializer_list<Names> needed) const {
  std::vector<std::string> missing;
  for (const Names names : needed) {
    if (!has(names)) missing.emplace_back(*names.begin());
  }
  if (missing.empty()) return;
  reject(strformat("{} {} not set", join(missing), missing.size() == 1 ? "is" : "are"));
}

void Variables::reject(std::string_view problem) const {
  throw ConfigError(strformat("cannot tell this process's place in the job: {} (found {})", problem,
                              join(read_)));
}

const Environment::value_type* Variables::find(Names names) const {
  for (const std::string_view name : names) {
    const auto found = environment_.find(name);
    if (found != environment_.end() && !found->second.empty()) return &*found;
  }
  return nullptr;
}

}  // namespace rankwise
