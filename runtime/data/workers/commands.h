#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "rankwise/error.h"

/// What a consumer and its workers tell each other. Both run the same build, so values travel as
/// they lie in memory, and the format has no version.
namespace rankwise::data {

/// A message is a series of commands. Each is followed by a loader's id, and then by:
enum class Command : std::uint8_t {
  /// The worker's index, the number of workers and Recipe::native. The doorbell's descriptor comes
  /// with it, and then Recipe::foreign if `native` is empty.
  open,
  /// Nothing. The slot's descriptor comes with it, and slots are numbered as they come.
  add_slot,
  /// The slot's number, a ticket, and the task's seed, epoch, indices, details and blend turn.
  produce,
  /// Nothing.
  close,
};

/// The descriptors that a worker starts with, at the numbers that they have after an exec.
struct WorkerEnds {
  int commands = 3;
  int descriptors = 4;
  /// Becomes readable when the consumer's process ends.
  int parent = 5;
};

/// Appends scalars, strings and vectors of scalars.
template <class... Values>
void encode(std::string& out, const Values&... values) {
  const auto append = [&out]<class T>(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      const std::size_t bytes = value.size() * sizeof(typename T::value_type);
      encode(out, bytes);
      if (bytes > 0) out.append(reinterpret_cast<const char*>(value.data()), bytes);
    }
  };
  (append(values), ...);
}

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <class T>
  T read() {
    T value{};
    if constexpr (std::is_scalar_v<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else {
      constexpr std::size_t kItemBytes = sizeof(typename T::value_type);
      const std::string_view bytes = take(read<std::size_t>());
      value.resize(bytes.size() / kItemBytes);
      bytes.copy(reinterpret_cast<char*>(value.data()), value.size() * kItemBytes);
    }
    return value;
  }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw DataError("a loader's shared memory was overwritten");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view rest_;
};

}  // namespace rankwise::data
