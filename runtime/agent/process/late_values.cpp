#include "agent/process/late_values.h"

#include <array>
#include <cctype>

#include "agent/process/keeper.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "rankwise/topology.h"

namespace rankwise::agent {
namespace {

bool continues_a_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' || letter == '-';
}

/// The data axis takes the ranks that the others leave.
int data_size(const Environment& inherited, int world_size) {
  const auto found = inherited.find(protocol::kTopology);
  std::string others = found != inherited.end() ? found->second + "," : "";
  const std::string entry = strformat("data={},", protocol::kUnknownDataSize);
  const std::size_t at = others.find(entry);
  if (at == others.npos) return world_size;
  others.erase(at, entry.size()).pop_back();
  return Topology::parse(others, world_size).size(Axis::data);
}

using Numbers = std::array<std::pair<std::string_view, int>, 4>;

Numbers numbers_of(const Assignment& place, int data_size) {
  using namespace protocol;
  return {{{kUnknownNodeRank, place.node_rank},
           {kUnknownNodes, place.nnodes},
           {kUnknownWorldSize, place.world_size},
           {kUnknownDataSize, data_size}}};
}

std::string expand(std::string text, const Numbers& numbers, const LaunchOptions& options,
                   const Assignment& place) {
  for (const auto& [marker, number] : numbers) {
    for (std::size_t at = 0; (at = text.find(marker, at)) != text.npos;)
      text.replace(at, marker.size(), std::to_string(number));
  }
  // In an elastic job the first pod may come to hold any node rank, and keeps its name.
  if (!place.master_has_moved && !options.is_elastic) return text;
  const std::string& name = options.master_addr;
  for (std::size_t at = 0; (at = text.find(name, at)) != text.npos; ++at) {
    const char next = text[at + name.size()];
    if ((at > 0 && continues_a_name(text[at - 1])) || continues_a_name(next)) continue;
    const bool needs_brackets = next == ':' && place.master_ip.find(':') != text.npos;
    text.replace(at, name.size(), needs_brackets ? "[" + place.master_ip + "]" : place.master_ip);
  }
  return text;
}

}  // namespace

bool has_late_value(std::string_view text) {
  return std::ranges::any_of(numbers_of({}, 0),
                             [&](const auto& late) { return text.find(late.first) != text.npos; });
}

Environment late_values(const LaunchOptions& options, const Environment& inherited,
                        const Assignment& place) {
  Environment values;
  if (!options.member) return values;
  const Numbers numbers = numbers_of(place, data_size(inherited, place.world_size));
  const auto add = [&](const std::string& name, const std::string& text) {
    if (std::string now = expand(text, numbers, options, place); now != text)
      values[name] = std::move(now);
  };
  for (const auto& [name, value] : inherited) add(name, value);
  for (std::size_t i = 0; i < options.command.size(); ++i) {
    add(kArgumentPrefix + std::to_string(options.command.size() - i), options.command[i]);
  }
  return values;
}

}  // namespace rankwise::agent
