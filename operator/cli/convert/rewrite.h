#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/json.h"

/// Edits of a word of a command line, or of a variable's value.
namespace rankwise::cli {

/// Whether `name` stands in `text`, and not as a part of a longer name.
bool mentions(const std::string& text, std::string_view name);

/// Replaces each `$(NAME)` that the kubelet would expand. What a shell expands is left alone.
std::string replace_references(const std::string& text, const job::StringMap& values);

/// Replaces the host name, bare or in one of these domains.
std::string replace_host(std::string text, std::string_view host,
                         const std::vector<std::string>& domains, std::string_view replacement);

}  // namespace rankwise::cli
