#include "kube/yaml/node.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/node/node.h>  // Defines the YAML::Node that parser.h declares.
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

#include "base/strformat.h"
#include "kube/yaml/diagnosis.h"
#include "kube/yaml/scalar.h"
#include "kube/yaml/strictness.h"

namespace rankwise::kube::yaml {
namespace {

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxValues = 500'000;
constexpr std::size_t kMaxBytes = std::size_t{32} << 20;
/// A value brings at most one opening bracket and one separator.
constexpr std::size_t kMaxPunctuation = 2 * kMaxValues;
constexpr std::size_t kMaxWarnings = 20;

using NodePointer = std::shared_ptr<const Node>;

/// Builds nodes from yaml-cpp's events. Its own tree has no merge keys, types or limits.
class Builder final : public YAML::EventHandler {
 public:
  Builder(int first_line, Reading& reading) : first_line_(first_line), reading_(reading) {}

  NodePointer root() const { return root_; }
  int line_of(const YAML::Mark& mark) const { return first_line_ + std::max(mark.line, 0); }
  int last_line() const { return last_line_; }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    OnScalar(mark, "?", anchor, "");
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node node{.line = line_of(mark), .spelling = tag == "?" ? text : "", .bytes = text.size()};
    try {
      node.scalar = resolve(tag, text);
    } catch (const ConfigError& error) {
      reading_.fail(node.line, error.what());
    }
    charge(node, node.line);
    finish(std::move(node), anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) reading_.fail(line_of(mark), "an alias is inside its own anchor");
    charge(*found->second, line_of(mark));
    attach({found->second, line_of(mark)});
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Node::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Node::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    std::optional<Node::Child> key;
    /// The keys that were written here, as opposed to merged.
    std::set<std::string> written;
  };

  void charge(const Node& node, int line) {
    last_line_ = line;
    reading_.values += node.values;
    reading_.bytes += node.bytes;
    if (open_.size() + node.height > kMaxDepth) {
      reading_.fail(line, strformat("values nest deeper than {}", kMaxDepth));
    }
    if (reading_.values > kMaxValues || reading_.bytes > kMaxBytes) {
      reading_.fail(line,
                    strformat("with its aliases expanded, the file exceeds {} values or {} MiB",
                              kMaxValues, kMaxBytes >> 20));
    }
  }

  void open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    Node node{.kind = kind, .line = line_of(mark)};
    charge(node, node.line);
    open_.push_back({std::move(node), anchor});
  }

  void close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    finish(std::move(last.node), last.anchor);
  }

  void finish(Node node, YAML::anchor_t anchor) {
    const auto shared = std::make_shared<const Node>(std::move(node));
    if (anchor != YAML::NullAnchor) anchors_[anchor] = shared;
    attach({shared, shared->line});
  }

  void attach(Node::Child child) {
    if (open_.empty()) {
      root_ = child.node;
      return;
    }
    Open& parent = open_.back();
    parent.node.values += child.node->values;
    parent.node.bytes += child.node->bytes;
    parent.node.height = std::max(parent.node.height, child.node->height + 1);
    if (parent.node.kind == Node::Kind::list) {
      parent.node.items.push_back(std::move(child));
    } else if (!parent.key) {
      parent.key = std::move(child);
    } else if (const Node::Child key = *std::exchange(parent.key, {}); key.node->spelling == "<<") {
      merge(parent, *child.node, key.line);
    } else {
      set(parent, key, child.node);
    }
  }

  void set(Open& map, const Node::Child& key, const NodePointer& value) {
    const Json& scalar = key.node->scalar;
    if (scalar.is_null()) {
      reading_.fail(key.line, "a key must be text; is this a template that was not filled in?");
    }
    const std::string name = scalar.is_string() ? scalar.as<std::string>() : scalar.dump();
    if (!map.written.insert(name).second) {
      warn(key.line, strformat("'{}' is given twice, and the one on line {} is ignored", name,
                               map.node.members.at(name).line));
    } else if (!scalar.is_string() && name != key.node->spelling) {
      warn(key.line, strformat("the key {} is read as {}; quote it", key.node->spelling, name));
    }
    map.node.members[name] = {value, key.line};
  }

  /// As in kubectl and unlike the YAML standard, a merge overrides the keys above it.
  void merge(Open& map, const Node& source, int line, bool in_list = false) {
    if (source.kind == Node::Kind::list && !in_list) {
      for (std::size_t i = source.items.size(); i-- > 0;)
        merge(map, *source.items[i].node, line, true);
      return;
    }
    if (source.kind != Node::Kind::map) reading_.fail(line, "<< takes a mapping or a list of them");
    for (const auto& [name, child] : source.members) {
      if (map.written.erase(name) > 0) {
        warn(line, strformat("<< overrides '{}' above it; put << first", name));
      }
      map.node.members[name] = child;
    }
  }

  void warn(int line, const std::string& text) {
    if (reading_.warnings.size() >= kMaxWarnings) return;
    reading_.warnings.push_back(strformat("{}:{}: {}", reading_.file, line, text));
  }

  int first_line_;
  int last_line_ = first_line_;
  Reading& reading_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, NodePointer> anchors_;
  NodePointer root_;
};

/// yaml-cpp queues every token between two brackets before it reports the first, at up to 200 bytes
/// for each byte of text, so the Builder's limits would come too late.
void check_punctuation(std::string_view text, int first_line, const Reading& reading) {
  const auto count = std::ranges::count_if(
      text, [](char c) { return c == '[' || c == '{' || c == ',' || c == ':'; });
  if (static_cast<std::size_t>(count) <= kMaxPunctuation) return;
  reading.fail(first_line,
               strformat("the document has more than {} opening brackets, commas and colons",
                         kMaxPunctuation));
}

}  // namespace

void Reading::fail(int line, std::string_view cause) const {
  throw ConfigError(strformat("{}:{}: {}", file, line, cause));
}

NodePointer parse_node(const std::string& text, int first_line, Reading& reading) {
  check_punctuation(text, first_line, reading);
  // Without an end marker, yaml-cpp lets an open quote swallow the rest of the text.
  std::istringstream input(text + "...\n");
  Builder builder(first_line, reading);
  try {
    YAML::Parser parser(input);
    StrictHandler strict(text, builder);
    parser.HandleNextDocument(strict);
    NodePointer root = builder.root();
    if (parser && parser.HandleNextDocument(builder) && builder.root()->bytes > 0) {
      reading.fail(
          builder.root()->line,
          "the document ended above this line; check its indentation, or put --- before a new one");
    }
    return root;
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
      reading.fail(builder.last_line(), "a quote that opens on or after this line is not closed");
    }
    reading.fail(builder.line_of(error.mark),
                 diagnose(error.msg, text, std::max(error.mark.pos, 0)));
  }
}

}  // namespace rankwise::kube::yaml
