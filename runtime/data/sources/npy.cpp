#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "data/sources/formats.h"

namespace rankwise::sources {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

/// Reads the few Python literals that a header may hold.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : rest_(text) {}

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty();
  }

  bool take(std::string_view token) {
    if (at_end() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(strformat("\"{}\"", token));
  }

  /// Calls `item` for each of the comma-separated items between two brackets.
  template <class Item>
  void items(std::string_view open, std::string_view close, Item item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view string() {
    const bool single = take("'");
    if (!single && !take("\"")) fail("a string");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) fail("the end of a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) fail("True or False");
    return false;
  }

  std::uint64_t length() {
    if (at_end()) fail("a length");
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail("a length");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // as Python 2 wrote it
    return value;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    malformed("has a malformed .npy header: expected {} at \"{}\"", expected, printable(rest_));
  }

 private:
  std::string_view rest_;
};

void read_dtype(HeaderReader& reader, ArrayLayout& layout) {
  static constexpr auto kCodes =
      std::to_array<std::pair<std::string_view, DType>>({{"b1", DType::boolean},
                                                         {"u1", DType::uint8},
                                                         {"i1", DType::int8},
                                                         {"u2", DType::uint16},
                                                         {"i2", DType::int16},
                                                         {"u4", DType::uint32},
                                                         {"i4", DType::int32},
                                                         {"u8", DType::uint64},
                                                         {"i8", DType::int64},
                                                         {"f2", DType::float16},
                                                         {"f4", DType::float32},
                                                         {"f8", DType::float64}});
  if (reader.take("[")) malformed("holds a structured array; save each field in a file of its own");
  const std::string_view description = reader.string();
  for (const auto& [code, dtype] : kCodes) {
    if (description.find_first_of("<>|=") != 0 || description.substr(1) != code) continue;
    layout.dtype = dtype;
    layout.big_endian = description.front() == '>';
    return;
  }
  malformed("has the dtype \"{}\"; only booleans, integers and floats of up to 64 bits can be read",
            printable(description));
}

void read_shape(HeaderReader& reader, ArrayLayout& layout) {
  reader.items("(", ")", [&] {
    if (layout.shape.size() == kMaxDimensions) malformed("has over {} dimensions", kMaxDimensions);
    layout.shape.push_back(reader.length());
  });
}

ArrayLayout parse_header(std::string_view header) {
  HeaderReader reader(header);
  ArrayLayout layout;
  std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
  reader.items("{", "}", [&] {
    const std::string_view key = reader.string();
    if (missing.erase(key) == 0) {
      malformed("has an unknown or repeated .npy header key \"{}\"", printable(key));
    }
    reader.expect(":");
    if (key == "descr") read_dtype(reader, layout);
    if (key == "fortran_order") layout.fortran_order = reader.boolean();
    if (key == "shape") read_shape(reader, layout);
  });
  if (!reader.at_end()) reader.fail("nothing more");
  if (!missing.empty()) malformed("has no \"{}\" in its .npy header", *missing.begin());
  return layout;
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kMagic); }

ArrayLayout parse_npy(std::string_view file) {
  if (!is_npy(file)) malformed("does not start with the magic string of a .npy file");
  const int version = load<std::uint8_t>(file, 6);
  if (version < 1 || version > 3) malformed("has .npy version {}; 1 to 3 can be read", version);
  const std::size_t start = version == 1 ? 10 : 12;
  const std::size_t length =
      version == 1 ? load<std::uint16_t>(file, 8) : load<std::uint32_t>(file, 8);
  if (length > kMaxHeaderBytes) {
    malformed("has a header of {} bytes; the limit is {}", length, kMaxHeaderBytes);
  }
  if (start + length > file.size()) {
    malformed("is truncated: it ends at byte {}, inside its header", file.size());
  }
  ArrayLayout layout = parse_header(file.substr(start, length));
  layout.offset = start + length;
  require_size(layout, file.size());
  return layout;
}

}  // namespace rankwise::sources
