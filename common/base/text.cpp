#include "base/text.h"

#include <utf8.h>

#include <algorithm>

namespace rankwise {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// One U+FFFD for each bad byte. utf8::replace_invalid throws where the text ends inside a
// character.
std::string as_utf8(std::string_view bytes) {
  std::string text;
  for (const char* start = bytes.begin();;) {
    const char* bad = utf8::find_invalid(start, bytes.end());
    text.append(start, bad);
    if (bad == bytes.end()) return text;
    text += "\uFFFD";
    start = bad + 1;
  }
}

bool is_control(char32_t code) {
  if (code == '\n' || code == '\t') return false;
  const bool reorders_text =
      (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || reorders_text;
}

// Colours and cursor moves go whole, or "[31m" would litter the text.
std::size_t escape_sequence_size(std::string_view text) {
  if (!text.starts_with("\x1B[")) return 0;
  const std::size_t last = text.find_first_not_of("0123456789;?", 2);
  return last != std::string_view::npos && text[last] >= '@' && text[last] <= '~' ? last + 1 : 0;
}

std::string_view last_bytes(std::string_view text, std::size_t count) {
  if (text.size() <= count) return text;
  text.remove_prefix(text.size() - count);
  while (!text.empty() && is_continuation(text.front())) text.remove_prefix(1);
  return text;
}

}  // namespace

std::string harmless_tail(std::string_view bytes, std::size_t max_bytes) {
  const std::string valid = as_utf8(bytes);
  std::string clean;
  for (std::string_view text = valid; !text.empty();) {
    if (const std::size_t size = escape_sequence_size(text)) {
      text.remove_prefix(size);
      continue;
    }
    const auto* next = text.begin();
    const char32_t code = utf8::unchecked::next(next);
    if (code == '\r') {
      // A progress bar redraws its line this way.
      if (!text.starts_with("\r\n") && !clean.empty() && clean.back() != '\n') clean += '\n';
    } else if (!is_control(code)) {
      clean.append(text.begin(), next);
    }
    text.remove_prefix(next - text.begin());
  }
  return std::string(last_bytes(clean, max_bytes));
}

std::string one_line(std::string_view text, std::size_t max_bytes) {
  std::size_t size = std::min(text.size(), max_bytes);
  const bool is_cut = size < text.size();
  while (is_cut && size > 0 && is_continuation(text[size])) --size;
  std::string line = harmless_tail(text.substr(0, size), max_bytes);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return is_cut ? line + "..." : line;
}

std::string last_line(std::string_view text, std::size_t max_bytes) {
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  return one_line(text.substr(text.rfind('\n') + 1), max_bytes);
}

}  // namespace rankwise
