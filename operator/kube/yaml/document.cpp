#include "kube/yaml/document.h"

#include <endian.h>
#include <utf8.h>

#include <charconv>

#include "base/strformat.h"
#include "kube/files.h"
#include "kube/framing.h"
#include "kube/yaml/node.h"

namespace rankwise::kube::yaml {
namespace {

struct Part {
  std::string text;
  int first_line = 1;
};

Json to_json(const Node& node) {
  if (node.kind == Node::Kind::scalar) return node.scalar;
  Json::List list;
  Json::Map map;
  for (const Node::Child& item : node.items) list.push_back(to_json(*item.node));
  for (const auto& [name, child] : node.members) map.emplace(name, to_json(*child.node));
  return node.kind == Node::Kind::list ? Json(std::move(list)) : Json(std::move(map));
}

/// Takes the first step of `path` off it, if `node` has such a child.
const Node::Child* step_into(const Node& node, std::string_view& path) {
  if (path.starts_with('.')) path.remove_prefix(1);
  if (node.kind == Node::Kind::list && path.starts_with('[')) {
    std::size_t index = 0;
    const char* end = std::from_chars(path.begin() + 1, path.end(), index).ptr;
    if (end == path.end() || index >= node.items.size()) return nullptr;
    path = {end + 1, path.end()};
    return &node.items[index];
  }
  // Keys may hold dots, as labels do, so the longest that fits is taken.
  for (std::size_t end = path.size(); end != 0 && end != path.npos;
       end = path.find_last_of(".[", end - 1)) {
    if (const auto found = node.members.find(path.substr(0, end)); found != node.members.end()) {
      path.remove_prefix(end);
      return &found->second;
    }
  }
  return nullptr;
}

Node::Child descend(const std::shared_ptr<const Node>& root, std::string_view& path) {
  Node::Child place{root, root->line};
  while (const Node::Child* child = step_into(*place.node, path)) place = Node::Child(*child);
  return place;
}

/// yaml-cpp reads UTF-16 too, but never hands out the decoded text, which must be cut into
/// documents and checked before it is parsed. It also passes on bytes that are not UTF-8, and
/// misses a lone CR.
std::string without_byte_order_mark(std::string_view bytes, const Reading& reading) {
  if (utf8::starts_with_bom(bytes)) return std::string(bytes.substr(3));
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  std::u16string units((bytes.size() - 1) / 2, 0);
  bytes.copy(reinterpret_cast<char*>(units.data()), bytes.size(), 2);
  for (char16_t& unit : units) unit = is_big_endian ? be16toh(unit) : le16toh(unit);
  const char* const cause = "cannot read this as UTF-16; save it as UTF-8";
  if (bytes.size() % 2 != 0) reading.fail(1, cause);
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    reading.fail(1, cause);
  }
}

/// The text with a newline at the end of each line. Fails for what kubectl refuses.
std::string checked_lines(std::string_view bytes, const Reading& reading) {
  const std::size_t invalid = utf8::find_invalid(bytes);
  std::string text;
  int line = 1;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.substr(i).starts_with("\r\n")) continue;
    const unsigned char byte = bytes[i] == '\r' ? '\n' : bytes[i];
    if (i == invalid || byte == 0) {
      reading.fail(line,
                   strformat("the byte 0x{:02X} is not UTF-8 text; save the file as UTF-8", byte));
    }
    if ((byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7F) {
      reading.fail(line, strformat("the control character 0x{:02X} is not allowed", byte));
    }
    if (byte == '\n') ++line;
    text += static_cast<char>(byte);
  }
  return text.ends_with('\n') ? text : text + '\n';
}

/// kubectl cuts at every line that begins with `---` before it parses anything.
std::vector<Part> split_yaml(std::string_view text, const Reading& reading) {
  std::vector<Part> parts(1);
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n') + 1);
    text.remove_prefix(line.size());
    if (!line.starts_with("---")) {
      parts.back().text += line;
    } else if (const auto rest = trimmed(line.substr(3)); !rest.empty() && rest.front() != '#') {
      reading.fail(number, "only a comment may follow --- on its line");
    } else if (parts.back().text.empty()) {
      parts.back().first_line = number + 1;
    } else {
      parts.push_back({"", number + 1});
    }
  }
  return parts;
}

/// The top-level objects, if the text looks like nothing else.
std::vector<Part> split_json(std::string_view text) {
  std::vector<Part> parts;
  JsonNesting nesting;
  int line = 1;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (nesting.depth() == 0) {
      if (c == ' ' || c == '\t' || c == '\n') continue;
      if (c != '{') return {};
      parts.push_back({"", line});
    }
    nesting.step(c);
    parts.back().text += c;
  }
  return parts;
}

/// Valid JSON as YAML of the same meaning and lines. yaml-cpp lacks surrogate pairs, and stumbles
/// over tabs between tokens.
std::string json_as_yaml(std::string_view json) {
  std::string text;
  JsonNesting nesting;
  std::size_t string_begin = 0;
  for (const char c : json) {
    const bool was_in_string = nesting.in_string();
    nesting.step(c);
    if (!was_in_string) string_begin = text.size();
    text += c == '\t' ? ' ' : c;
    if (was_in_string && !nesting.in_string() && text.find("\\u", string_begin) != text.npos) {
      text.replace(string_begin, text.npos,
                   to_escaped_json(Json::parse(text.substr(string_begin))));
    }
  }
  return text + '\n';
}

std::vector<Part> split(const std::string& text, const Reading& reading) {
  std::vector<Part> parts = split_json(text);
  for (Part& part : parts) {
    if (!is_json(part.text)) return split_yaml(text, reading);
    part.text = json_as_yaml(part.text);
  }
  return parts.empty() ? split_yaml(text, reading) : parts;
}

}  // namespace

Document::Document(Json value, std::shared_ptr<const Node> root, std::vector<std::string> warnings)
    : value_(std::move(value)), root_(std::move(root)), warnings_(std::move(warnings)) {}

int Document::line_of(std::string_view path) const { return descend(root_, path).line; }

std::string Document::spelling_of(std::string_view path) const {
  const Node::Child place = descend(root_, path);
  return path.empty() ? place.node->spelling : "";
}

std::vector<Document> read_documents(std::string_view bytes, const std::string& file) {
  Reading reading{file};
  std::vector<Document> documents;
  const std::string text = checked_lines(without_byte_order_mark(bytes, reading), reading);
  for (const Part& part : split(text, reading)) {
    const auto root = parse_node(part.text, part.first_line, reading);
    Json value = root ? to_json(*root) : nullptr;
    if (value.is_null()) continue;
    documents.emplace_back(std::move(value), root, std::exchange(reading.warnings, {}));
  }
  return documents;
}

}  // namespace rankwise::kube::yaml
