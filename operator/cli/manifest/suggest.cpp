#include "cli/manifest/suggest.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>

#include "base/strformat.h"

namespace rankwise::cli {
namespace {

constexpr std::size_t kLongestWord = 64;

/// What other kinds of job call our fields.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kSynonyms{{
    {"replicas", "nodes"},
    {"workers", "nodes"},
    {"completions", "nodes"},
    {"numNodes", "nodes"},
    {"gpus", "gpusPerNode"},
    {"nprocPerNode", "processesPerNode"},
    {"numProcPerNode", "processesPerNode"},
    {"backoffLimit", "restart.limit"},
    {"maxRestarts", "restart.limit"},
}};

std::string letters_of(std::string_view word) {
  std::string letters;
  for (const unsigned char c : word) {
    if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

/// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

const Json::Map& fields_of(const Json& schema) {
  static const Json::Map none;
  return schema.contains("properties") ? schema["properties"].map() : none;
}

/// The shallowest object below `path`, at most `depth` down, that has a field `name`.
std::string find_home(const std::string& name, const std::string& path, const Json& schema,
                      int depth) {
  struct Place {
    std::string path;
    const Json* schema;
    int depth;
  };
  for (std::deque<Place> places{{path, &schema, 0}}; !places.empty(); places.pop_front()) {
    const Place& place = places.front();
    if (fields_of(*place.schema).contains(name) && !place.path.empty()) return place.path;
    for (const auto& [key, field] : fields_of(*place.schema)) {
      if (place.depth == depth || key == "status") continue;
      const bool is_list = field.contains("items");
      places.push_back({strformat("{}{}{}{}", place.path, place.path.empty() ? "" : ".", key,
                                  is_list ? "[]" : ""),
                        is_list ? &field["items"] : &field, place.depth + 1});
    }
  }
  return "";
}

}  // namespace

std::string closest(std::string_view word, const std::vector<std::string>& choices) {
  if (word.size() > kLongestWord) return "";
  const std::string letters = letters_of(word);
  std::size_t least = std::min<std::size_t>(letters.size() / 3, 3) + 1;
  std::string best;
  for (const std::string& choice : choices) {
    if (const std::size_t distance = edit_distance(letters, letters_of(choice)); distance < least) {
      least = distance;
      best = choice;
    }
  }
  return best;
}

std::string suggest_field(const std::string& name, const std::string& parent, const Json& root,
                          const Json& here) {
  for (const auto& [theirs, ours] : kSynonyms) {
    if (parent == "spec" && letters_of(name) == letters_of(theirs)) {
      return strformat("did you mean '{}'?", ours);
    }
  }
  if (parent == "spec.elastic" && letters_of(name).starts_with("max"))
    return "the largest size is spec.nodes";
  // A field that exists one level down is more likely an indentation slip than a misspelling.
  std::string home = find_home(name, parent, here, 1);
  std::vector<std::string> siblings;
  for (const auto& field : fields_of(here)) siblings.push_back(field.first);
  if (const std::string near = closest(name, siblings); home.empty() && !near.empty()) {
    return strformat("did you mean '{}'?", near);
  }
  if (home.empty()) home = find_home(name, "", root, 5);
  if (!home.empty()) return strformat("it belongs under {}", home);
  return siblings.size() <= 16 ? "the fields here are " + join(siblings, ", ") : "";
}

}  // namespace rankwise::cli
