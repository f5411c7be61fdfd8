#include <utf8.h>

#include <algorithm>
#include <cctype>

#include "base/config_formats.h"
#include "base/strformat.h"
#include "kube/yaml/document.h"
#include "kube/yaml/scalar.h"

// yaml-cpp's emitter leaves "true" and "8" unquoted, which changes their type.
namespace rankwise::kube::yaml {
namespace {

bool can_be_plain(const std::string& text) {
  const auto is_harmless = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view(" -_./:=+()$").find(static_cast<char>(c)) != std::string::npos;
  };
  // Other readers take 1:30 and 2024-01-01 for a number and a date.
  const bool looks_numeric = text.find_first_not_of("0123456789-+:._TZ ") == text.npos;
  return !looks_numeric && std::ranges::all_of(text, is_harmless) &&
         resolve_plain(text).is_string() && text.find(": ") == text.npos &&
         text.find_first_of(" :=") != 0 && !text.starts_with("- ") && !text.starts_with("---") &&
         !text.starts_with("...") && !text.ends_with(' ') && !text.ends_with(':');
}

bool can_be_block(const std::string& text) {
  const auto is_plain_ascii = [](char c) { return c == '\n' || (c >= ' ' && c < 0x7F); };
  return text.find('\n') != text.npos && text.find_first_of(" \n") != 0 &&
         !text.ends_with("\n\n") && !text.ends_with(' ') && text.find(" \n") == text.npos &&
         std::ranges::all_of(text, is_plain_ascii);
}

std::string inline_text(const Json& value) {
  if (value.is_string() && can_be_plain(value.as<std::string>())) return value.as<std::string>();
  return to_escaped_json(value);
}

bool is_nested(const Json& value) {
  return (value.is_map() && !value.map().empty()) || (value.is_list() && !value.list().empty());
}

void write_block(std::string_view text, const std::string& indent, std::string& out) {
  out += text.ends_with('\n') ? "|\n" : "|-\n";
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    out.append(line.empty() ? "" : indent).append(line) += '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

/// Continues the current line, which has reached the column of `indent`.
void write(const Json& value, const std::string& indent, std::string& out) {
  const std::string deeper = indent + "  ";
  const auto begin_line = [&] { out += out.ends_with('\n') ? indent : ""; };
  if (value.is_string() && !indent.empty() && can_be_block(value.as<std::string>())) {
    write_block(value.as<std::string>(), indent, out);
  } else if (!is_nested(value)) {
    out += inline_text(value) + '\n';
  } else if (value.is_list()) {
    for (const Json& item : value.list()) {
      begin_line();
      out += "- ";
      write(item, deeper, out);
    }
  } else {
    for (const auto& [key, item] : value.map()) {
      begin_line();
      out += inline_text(key) + (is_nested(item) ? ":\n" : ": ");
      write(item, item.is_list() ? indent : deeper, out);
    }
  }
}

}  // namespace

std::string to_escaped_json(const Json& value, int indent) {
  std::string out;
  for (const std::uint32_t code : utf8::utf8to32(indented_json(value, indent))) {
    // Controls, line separators, changes of direction, and the byte order mark.
    const bool is_invisible = (code >= 0x7F && code <= 0x9F) ||
                              (code >= 0x2028 && code <= 0x202E) ||
                              (code >= 0x2066 && code <= 0x2069) || code == 0xFEFF;
    if (is_invisible) {
      out += strformat("\\u{:04x}", code);
    } else {
      utf8::append(code, std::back_inserter(out));
    }
  }
  return out;
}

std::string to_yaml(const Json& value) {
  std::string out;
  write(value, "", out);
  return out;
}

}  // namespace rankwise::kube::yaml
