#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kube/json.h"

namespace rankwise::kube::yaml {

/// A parsed value that remembers where it was written. An alias shares its anchor's node.
struct Node {
  struct Child {
    std::shared_ptr<const Node> node;
    int line = 0;
  };
  enum class Kind { scalar, list, map };

  Kind kind = Kind::scalar;
  int line = 0;
  Json scalar;
  std::string spelling;
  std::vector<Child> items;
  std::map<std::string, Child, std::less<>> members;
  int height = 1;
  /// Its size with aliases expanded.
  std::size_t values = 1;
  std::size_t bytes = 0;
};

/// What the documents of one file share.
struct Reading {
  std::string file;
  std::size_t values = 0;
  std::size_t bytes = 0;
  std::vector<std::string> warnings;

  [[noreturn]] void fail(int line, std::string_view cause) const;
};

/// Parses one document, which begins on `first_line` of the file.
std::shared_ptr<const Node> parse_node(const std::string& text, int first_line, Reading& reading);

}  // namespace rankwise::kube::yaml
