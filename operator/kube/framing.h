#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

/// Cuts a body into its parts as it arrives, so that no more than one part is held.
namespace rankwise::kube {

inline constexpr std::size_t kMaxObjectBytes = std::size_t{16} << 20;

using PartHandler = std::function<void(std::string_view)>;

/// Throws TransportError if `buffer` would outgrow kMaxObjectBytes.
void append_bounded(std::string& buffer, std::string_view bytes);

/// Hands over lines without their newline. Longer lines than `max_bytes` come in pieces.
class LineSplitter {
 public:
  LineSplitter(std::size_t max_bytes, PartHandler each)
      : max_bytes_(max_bytes), each_(std::move(each)) {}

  void feed(std::string_view bytes);
  /// What came after the last newline.
  const std::string& rest() const { return line_; }

 private:
  std::size_t max_bytes_;
  PartHandler each_;
  std::string line_;
};

/// Follows the nesting of JSON text, one byte at a time. It checks nothing.
class JsonNesting {
 public:
  void step(char c);
  int depth() const { return depth_; }
  bool in_string() const { return in_string_; }

 private:
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

/// Hands over the objects of a list's `items`, which is its only array.
class ListSplitter {
 public:
  explicit ListSplitter(PartHandler each) : each_(std::move(each)) {}

  void feed(std::string_view bytes);
  /// The list without its items.
  const std::string& envelope() const { return envelope_; }

 private:
  PartHandler each_;
  JsonNesting nesting_;
  bool in_items_ = false;
  std::string item_;
  std::string envelope_;
};

}  // namespace rankwise::kube
