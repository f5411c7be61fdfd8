#pragma once

#include <optional>
#include <string_view>

namespace rankwise::sources {

/// A format that people give to a source by mistake. Each member completes a sentence.
struct OtherFormat {
  /// "... is".
  std::string_view name;
  std::string_view way_out;
};

/// By a signature that is too long for tokens to begin with by chance.
std::optional<OtherFormat> recognise_format(std::string_view file);
/// Throws a DataError with the name and the way out, if the format is recognised.
void refuse_other_format(std::string_view file);

/// Whether it begins with lines or words of UTF-8.
bool is_text(std::string_view file);

}  // namespace rankwise::sources
