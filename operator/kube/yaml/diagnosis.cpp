#include "kube/yaml/diagnosis.h"

#include <yaml-cpp/exceptions.h>

#include <algorithm>

namespace rankwise::kube::yaml {
namespace {

/// What editors and web pages put into a line. Null if there is nothing.
const char* foreign_part(std::string_view line) {
  const std::size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
  if (line.find('\t') < indent) return kTabCause;
  if (line.find("\u00A0") != line.npos)
    return "a no-break space (U+00A0) here or just above must be a plain one";
  if (line.find("“") != line.npos || line.find("‘") != line.npos)
    return "curly quotes here or just above must be straight ones";
  if (line.substr(indent).starts_with("```")) return "remove the Markdown fence (```)";
  if (line.substr(indent).starts_with("//")) return "a comment begins with #, not //";
  return nullptr;
}

}  // namespace

std::string diagnose(const std::string& message, std::string_view text, std::size_t position) {
  // The parser often notices a mistake only on the next line.
  std::size_t end = std::min(text.find('\n', position), text.size());
  for (int lines = 0; lines < 2 && end > 0; ++lines) {
    const std::size_t begin = text.rfind('\n', end - 1) + 1;
    if (const char* cause = foreign_part(text.substr(begin, end - begin))) return cause;
    end = std::max<std::size_t>(begin, 1) - 1;
  }
  namespace said = YAML::ErrorMsg;
  if (message == said::MAP_VALUE)
    return "unexpected ':'; check the indentation, and quote a value that holds ': '";
  if (message == said::END_OF_MAP || message == said::END_OF_SEQ) {
    return "this line does not fit the ones above; check its indentation and quotes";
  }
  if (message == said::END_OF_SEQ_FLOW) return "a ']' or a ',' is missing here or above";
  if (message == said::END_OF_MAP_FLOW) return "a '}' or a ',' is missing here or above";
  return message == said::UNKNOWN_TOKEN ? "a value cannot begin like this; quote it" : message;
}

}  // namespace rankwise::kube::yaml
