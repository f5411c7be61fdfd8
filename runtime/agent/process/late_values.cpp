#include "agent/process/late_values.h"

#include <cctype>

#include "agent/process/keeper.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

bool continues_a_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' || letter == '-';
}

std::string expand(std::string text, const LaunchOptions& options, const Assignment& place) {
  const std::string_view marker = protocol::kUnknownNodeRank;
  for (std::size_t at = 0; (at = text.find(marker, at)) != text.npos;) {
    text.replace(at, marker.size(), std::to_string(place.node_rank));
  }
  if (!place.master_has_moved) return text;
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

Environment late_values(const LaunchOptions& options, const Environment& inherited,
                        const Assignment& place) {
  Environment values;
  if (!options.member) return values;
  const auto add = [&](const std::string& name, const std::string& text) {
    if (std::string now = expand(text, options, place); now != text) values[name] = std::move(now);
  };
  for (const auto& [name, value] : inherited) add(name, value);
  for (std::size_t i = 0; i < options.command.size(); ++i) {
    add(kArgumentPrefix + std::to_string(options.command.size() - i), options.command[i]);
  }
  return values;
}

}  // namespace rankwise::agent
