#include "cli/convert/rewrite.h"

#include <algorithm>
#include <cctype>

namespace rankwise::cli {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}
bool is_host_character(char c) { return is_name_character(c) || c == '-' || c == '.'; }

/// Where the shell word that begins at `at` ends. Quotes and brackets keep it together.
std::size_t end_of_word(const std::string& text, std::size_t at) {
  std::string closers;
  for (; at < text.size(); ++at) {
    const char c = text[at];
    if (!closers.empty() && c == closers.back()) {
      closers.pop_back();
    } else if (const auto opener = std::string_view("({`\"'").find(c); opener != text.npos) {
      const char closer = ")}`\"'"[opener];
      if (text.find(closer, at + 1) == text.npos) break;  // It closes a quote around the command.
      closers += closer;
    } else if (closers.empty() && std::string_view(" \t\n;&|)\\").find(c) != text.npos) {
      break;
    }
  }
  return at;
}

}  // namespace

std::string rename_variable(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find('$', at)) != text.npos;) {
    ++at;
    if (text[at] == '{' || text[at] == '(') ++at;
    if (text.compare(at, from.size(), from) == 0 && !is_name_character(text[at + from.size()])) {
      text.replace(at, from.size(), to);
    }
  }
  return text;
}

std::string replace_host(std::string text, std::string_view host, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(host, at)) != text.npos; ++at) {
    std::size_t end = at + host.size();
    if (text[end] == '.') {
      while (is_host_character(text[end])) ++end;
    }
    // After a single slash it is a file's name, not a host's.
    const bool in_path =
        at > 0 && text[at - 1] == '/' && (at < 3 || text.compare(at - 3, 3, "://") != 0);
    if (in_path || (at > 0 && is_host_character(text[at - 1])) || is_host_character(text[end]))
      continue;
    text.replace(at, end - at, replacement);
  }
  return text;
}

void rewrite_flag(std::vector<std::string>& words, std::string_view flag,
                  const std::function<std::string(const std::string&)>& change) {
  const auto same = [](char written, char wanted) {
    return written == wanted || (written == '_' && wanted == '-');
  };
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string& text = words[i];
    for (std::size_t at = 0; (at = text.find("--", at)) != text.npos;) {
      at += 2;
      if (!std::ranges::equal(text.substr(at, flag.size()), flag, same)) continue;
      at += flag.size();
      if (text.size() == flag.size() + 2 && i + 1 < words.size())
        words[i + 1] = change(words[i + 1]);
      if (text[at] != '=' && text[at] != ' ') continue;
      at = std::min(text[at] == '=' ? at + 1 : text.find_first_not_of(" \t\n\\", at), text.size());
      const std::size_t length = end_of_word(text, at) - at;
      text.replace(at, length, change(text.substr(at, length)));
    }
  }
}

}  // namespace rankwise::cli
