#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "rankwise/error.h"

/// Little-endian numbers, and byte strings after their length.
namespace rankwise {

class Writer {
 public:
  template <class T>
    requires std::is_scalar_v<T>
  Writer& number(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Writer& text(std::string_view value) {
    number<std::uint64_t>(value.size());
    bytes_.append(value);
    return *this;
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Throws PeerError when the bytes run out. Its views point into the bytes that it was given.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
    requires(std::is_scalar_v<T> && !std::is_same_v<T, bool>)
  T number() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string_view text() { return take(number<std::uint64_t>()); }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw PeerError("a message was cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace rankwise
