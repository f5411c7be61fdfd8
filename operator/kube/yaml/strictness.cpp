#include "kube/yaml/strictness.h"

#include <utf8.h>
#include <yaml-cpp/exceptions.h>

#include <algorithm>

#include "kube/yaml/diagnosis.h"

namespace rankwise::kube::yaml {
namespace {

/// yaml-cpp turns the escapes \N and \_ into Latin-1. The input itself was valid UTF-8.
std::string as_utf8(std::string_view text) {
  std::string mended;
  for (std::size_t bad = 0; (bad = utf8::find_invalid(text)) != text.npos;) {
    mended.append(text, 0, bad);
    utf8::append(static_cast<unsigned char>(text[bad]), std::back_inserter(mended));
    text.remove_prefix(bad + 1);
  }
  return mended.append(text);
}

}  // namespace

void StrictHandler::OnDocumentEnd() { advance_to(text_.size()); }

void StrictHandler::OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) {
  if (within() == Within::flow_list && at(mark) == ',')
    throw YAML::ParserException(mark, "there is nothing before a ','");
  // A key without any ':' gets a null that is placed at the key itself.
  if (within() == Within::block && mark.pos == last_scalar_) {
    throw YAML::ParserException(mark, "expected 'key: value', with a space after the ':'");
  }
  advance_to(mark.pos);
  next_.OnNull(mark, anchor);
}

void StrictHandler::OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) {
  advance_to(mark.pos);
  next_.OnAlias(mark, anchor);
}

void StrictHandler::OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                             const std::string& value) {
  advance_to(mark.pos);
  last_scalar_ = mark.pos;
  next_.OnScalar(mark, tag, anchor, tag == "?" ? value : as_utf8(value));
}

void StrictHandler::OnSequenceStart(const YAML::Mark& mark, const std::string& tag,
                                    YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
  advance_to(mark.pos);
  open_.push_back(style == YAML::EmitterStyle::Flow ? Within::flow_list : Within::block);
  next_.OnSequenceStart(mark, tag, anchor, style);
}

void StrictHandler::OnMapStart(const YAML::Mark& mark, const std::string& tag,
                               YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
  advance_to(mark.pos);
  open_.push_back(style == YAML::EmitterStyle::Flow ? Within::flow_map : Within::block);
  next_.OnMapStart(mark, tag, anchor, style);
}

void StrictHandler::OnSequenceEnd() {
  open_.pop_back();
  next_.OnSequenceEnd();
}

void StrictHandler::OnMapEnd() {
  open_.pop_back();
  next_.OnMapEnd();
}

/// Outside brackets, not even an empty line or a comment may begin with a tab.
void StrictHandler::advance_to(std::size_t position) {
  for (; static_cast<std::size_t>(reached_.pos) < std::min(position, text_.size());
       ++reached_.pos) {
    if (at(reached_) != '\n') continue;
    ++reached_.line;
    const std::string_view rest = text_.substr(reached_.pos + 1);
    if (within() != Within::block || !rest.starts_with('\t')) continue;
    const char first = rest[rest.find_first_not_of(" \t")];  // The text ends with a newline.
    if (first == '\n' || first == '#') throw YAML::ParserException(reached_, kTabCause);
  }
}

char StrictHandler::at(const YAML::Mark& mark) const {
  return static_cast<std::size_t>(mark.pos) < text_.size() ? text_[mark.pos] : '\0';
}

}  // namespace rankwise::kube::yaml
