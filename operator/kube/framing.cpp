#include "kube/framing.h"

#include <algorithm>

#include "base/strformat.h"
#include "kube/errors.h"

namespace rankwise::kube {

void append_bounded(std::string& buffer, std::string_view bytes) {
  if (buffer.size() + bytes.size() > kMaxObjectBytes) {
    throw TransportError(strformat("an object is larger than {} MiB", kMaxObjectBytes >> 20));
  }
  buffer += bytes;
}

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t length =
        std::min({bytes.find('\n'), bytes.size(), max_bytes_ - line_.size()});
    line_ += bytes.substr(0, length);
    bytes.remove_prefix(length);
    if (bytes.empty()) return;
    if (bytes.front() == '\n') bytes.remove_prefix(1);
    each_(line_);
    line_.clear();
  }
}

void JsonNesting::step(char c) {
  if (escaped_) {
    escaped_ = false;
  } else if (c == '"') {
    in_string_ = !in_string_;
  } else if (in_string_) {
    escaped_ = c == '\\';
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if (c == '}' || c == ']') {
    --depth_;
  }
}

void ListSplitter::feed(std::string_view bytes) {
  constexpr int kItemsDepth = 2;
  std::size_t item_begin = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const int before = nesting_.depth();
    nesting_.step(bytes[i]);
    const int after = nesting_.depth();
    if (!in_items_ || after < kItemsDepth) {
      append_bounded(envelope_, bytes.substr(i, 1));
      in_items_ = bytes[i] == '[' && after > before && after == kItemsDepth;
    } else if (before == kItemsDepth && after > before) {
      item_begin = i;
    } else if (after == kItemsDepth && after < before) {
      append_bounded(item_, bytes.substr(item_begin, i + 1 - item_begin));
      each_(item_);
      item_.clear();
    }
  }
  if (in_items_ && nesting_.depth() > kItemsDepth) append_bounded(item_, bytes.substr(item_begin));
}

}  // namespace rankwise::kube
