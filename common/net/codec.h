#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "rankwise/error.h"

/// Binary messages. Scalars travel as they lie in memory, which is little-endian wherever Rankwise
/// runs; strings and vectors of scalars follow their length in bytes.
namespace rankwise {

template <class... Values>
void pack_into(std::string& out, const Values&... values) {
  const auto append = [&out]<class T>(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      const std::uint64_t bytes = value.size() * sizeof(typename T::value_type);
      pack_into(out, bytes);
      if (bytes > 0) out.append(reinterpret_cast<const char*>(value.data()), bytes);
    }
  };
  (append(values), ...);
}

template <class... Values>
std::string pack(const Values&... values) {
  std::string bytes;
  pack_into(bytes, values...);
  return bytes;
}

/// Throws PeerError when the bytes run out. A string_view that it reads points into them.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <class T>
    requires(!std::is_same_v<T, bool>)
  T read() {
    T value{};
    if constexpr (std::is_scalar_v<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      value = take(read<std::uint64_t>());
    } else {
      constexpr std::size_t kItemBytes = sizeof(typename T::value_type);
      const auto bytes = read<std::string_view>();
      value.resize(bytes.size() / kItemBytes);
      bytes.copy(reinterpret_cast<char*>(value.data()), value.size() * kItemBytes);
    }
    return value;
  }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw PeerError("a message was cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view rest_;
};

}  // namespace rankwise
