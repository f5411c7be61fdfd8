#include "job/text.h"

#include <algorithm>

#include "base/text.h"

namespace rankwise::job {

std::string one_line(std::string_view text, std::size_t max_bytes) {
  std::size_t size = std::min(text.size(), max_bytes);
  const bool is_cut = size < text.size();
  while (is_cut && size > 0 && (text[size] & 0xc0) == 0x80) --size;  // not within a character
  std::string line = harmless_tail(text.substr(0, size), max_bytes);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return is_cut ? line + "..." : line;
}

std::string last_line(std::string_view text, std::size_t max_bytes) {
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  return one_line(text.substr(text.rfind('\n') + 1), max_bytes);
}

}  // namespace rankwise::job
