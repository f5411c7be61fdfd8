#include "base/text.h"

#include <algorithm>
#include <array>

namespace rankwise {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

struct Character {
  char32_t code = 0;
  /// 0 if the bytes are not UTF-8.
  std::size_t size = 0;
};

Character first_character(std::string_view text) {
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const std::size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || text.size() < size) return {};
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return {};
    code = code << 6 | (byte & 0x3F);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallest.at(size) || code > 0x10FFFF || is_surrogate) return {};
  return {code, size};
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

std::string harmless_tail(std::string_view text, std::size_t max_bytes) {
  std::string clean;
  while (!text.empty()) {
    if (const std::size_t size = escape_sequence_size(text)) {
      text.remove_prefix(size);
      continue;
    }
    const auto [code, size] = first_character(text);
    if (size == 0) {
      clean += kReplacement;
    } else if (code == '\r') {
      // A progress bar redraws its line this way.
      if (!text.starts_with("\r\n") && !clean.empty() && clean.back() != '\n') clean += '\n';
    } else if (!is_control(code)) {
      clean += text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return std::string(last_bytes(clean, max_bytes));
}

}  // namespace rankwise
