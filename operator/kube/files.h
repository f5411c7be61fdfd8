#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/wait.h"

namespace rankwise::kube {

/// All of a file or a pipe. Throws ConfigError, naming `name`, if that fails or exceeds
/// `max_bytes`.
std::string read_all(int fd, std::string_view name, std::size_t max_bytes,
                     Deadline deadline = kNoDeadline);
std::string read_file(const std::string& path, std::size_t max_bytes);

/// `text` without the white space around it.
std::string trimmed(std::string_view text);

/// Ignores white space. Empty if `text` is not base64.
std::optional<std::string> decode_base64(std::string_view text);
std::string encode_base64(std::string_view bytes);

}  // namespace rankwise::kube
