#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kube/json.h"

/// YAML and JSON files, with the meaning that kubectl gives them.
namespace rankwise::kube::yaml {

struct Node;

inline constexpr std::size_t kMaxFileBytes = std::size_t{8} << 20;

/// One document of a file. Paths are written like `spec.containers[0].name`.
class Document {
 public:
  Document(Json value, std::shared_ptr<const Node> root, std::vector<std::string> warnings);

  const Json& value() const { return value_; }
  /// The line of the field, or of its nearest ancestor that exists. Lines count from 1.
  int line_of(std::string_view path) const;
  /// A scalar as it was written, such as `yes` or `010`; empty for anything else.
  std::string spelling_of(std::string_view path) const;
  /// What kubectl accepts but the author can hardly have meant, each as `file:line: text`.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Json value_;
  std::shared_ptr<const Node> root_;
  std::vector<std::string> warnings_;
};

/// The documents that are not empty. Throws ConfigError as `file:line: cause`, also when the file
/// nests deeper than 64 or, with its aliases expanded, exceeds 500,000 values or 32 MiB, and when
/// a document has over 1,000,000 opening brackets, commas and colons.
std::vector<Document> read_documents(std::string_view bytes, const std::string& file);

/// Block-style YAML that reads back as `value`.
std::string to_yaml(const Json& value);
/// JSON that is also YAML, with every character escaped that could steer a terminal. It is compact
/// unless `indent` gives the spaces for each level.
std::string to_escaped_json(const Json& value, int indent = -1);

}  // namespace rankwise::kube::yaml
