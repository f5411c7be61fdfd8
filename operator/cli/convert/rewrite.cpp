#include "cli/convert/rewrite.h"

#include <algorithm>
#include <cctype>

namespace rankwise::cli {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}
bool is_host_character(char c) { return is_name_character(c) || c == '-' || c == '.'; }

bool is_host_name_end(std::string_view rest, const std::vector<std::string>& domains) {
  if (rest.empty() || rest.ends_with(".svc") || rest.find(".svc.") != rest.npos) return true;
  return std::ranges::any_of(domains, [&](const std::string& domain) {
    return rest.substr(0, rest.find('.', 1)) == "." + domain;
  });
}

}  // namespace

bool mentions(const std::string& text, std::string_view name) {
  for (std::size_t at = 0; (at = text.find(name, at)) != text.npos; ++at) {
    if ((at == 0 || !is_name_character(text[at - 1])) && !is_name_character(text[at + name.size()]))
      return true;
  }
  return false;
}

std::string replace_references(const std::string& text, const job::StringMap& values) {
  std::string result;
  for (std::size_t at = 0, length = 0; at < text.size(); at += length) {
    const std::size_t close = text.compare(at, 2, "$(") == 0 ? text.find(')', at) : text.npos;
    length = close != text.npos ? close + 1 - at : (text.compare(at, 2, "$$") == 0 ? 2 : 1);
    const auto found =
        close != text.npos ? values.find(text.substr(at + 2, length - 3)) : values.end();
    result += found != values.end() ? found->second : text.substr(at, length);
  }
  return result;
}

std::string replace_host(std::string text, std::string_view host,
                         const std::vector<std::string>& domains, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(host, at)) != text.npos; ++at) {
    std::size_t end = at + host.size();
    while (is_host_character(text[end])) ++end;
    const std::string_view before(text.data(), at);
    const std::string_view rest(text.data() + at + host.size(), end - at - host.size());
    // Beside a slash it is a folder or a bucket, unless the scheme is a network's.
    const bool is_in_url = before.ends_with("tcp://") || before.ends_with("http://") ||
                           before.ends_with("https://") || before.ends_with("grpc://");
    const bool is_in_path = !is_in_url && (before.ends_with('/') || text[end] == '/');
    if (is_in_path || (at > 0 && is_host_character(before.back())) ||
        !is_host_name_end(rest, domains))
      continue;
    text.replace(at, end - at, replacement);
  }
  return text;
}

}  // namespace rankwise::cli
