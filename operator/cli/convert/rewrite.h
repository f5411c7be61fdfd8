#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

/// Edits of a command line, whether it is written as words or inside `sh -c`.
namespace rankwise::cli {

/// Renames `$FROM`, `${FROM...}` and `$(FROM)`, and no longer name that begins alike.
std::string rename_variable(std::string text, std::string_view from, std::string_view to);

/// Replaces the host name, with any domain after it.
std::string replace_host(std::string text, std::string_view host, std::string_view replacement);

/// Replaces the value of each `--flag VALUE` and `--flag=VALUE` by what `change` makes of it.
/// `flag` is spelled with '-', and matches with '_' too.
void rewrite_flag(std::vector<std::string>& words, std::string_view flag,
                  const std::function<std::string(const std::string&)>& change);

}  // namespace rankwise::cli
