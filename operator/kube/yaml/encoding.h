#pragma once

#include <string>
#include <string_view>

#include "kube/yaml/node.h"

namespace rankwise::kube::yaml {

/// A file in UTF-8, or in UTF-16 with a byte order mark, as UTF-8 with no mark and with a newline
/// at the end of each line. Fails for other encodings and for control characters.
std::string decode_text(std::string_view bytes, const Reading& reading);

/// The length of the UTF-8 sequence at the start of `text`, or 0 if there is none.
std::size_t utf8_length(std::string_view text);

}  // namespace rankwise::kube::yaml
