#include "kube/resource.h"

#include <cctype>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::kube {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x80 && std::isalnum(byte) != 0) || c == '-' || c == '.' || c == '_' || c == '~') {
      result += c;
    } else {
      result += strformat("%{:02X}", byte);
    }
  }
  return result;
}

std::string segment(std::string_view name) {
  if (name == "." || name == ".." || name.find_first_of("/%") != name.npos) {
    throw ConfigError(strformat("'{}' cannot be the name of a Kubernetes object", name));
  }
  return name.empty() ? "" : "/" + escaped(name);
}

}  // namespace

std::string url_path(const Target& target, const Query& query) {
  const std::string_view version = target.resource.api_version;
  std::string path =
      strformat("/{}/{}", version.find('/') == version.npos ? "api" : "apis", version);
  if (!target.ns.empty()) path += "/namespaces" + segment(target.ns);
  path += segment(target.resource.plural) + segment(target.name) + segment(target.subresource);
  char separator = '?';
  for (const auto& [name, value] : query) {
    if (value.empty()) continue;
    path += strformat("{}{}={}", std::exchange(separator, '&'), name, escaped(value));
  }
  return path;
}

}  // namespace rankwise::kube
