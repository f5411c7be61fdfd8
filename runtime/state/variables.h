#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"

namespace rankwise {

/// Reads one launcher's variables, and remembers them for error messages. An empty variable counts
/// as unset. Where several names are given, the first that is set is used.
class Variables {
 public:
  using Names = std::initializer_list<std::string_view>;

  explicit Variables(const Environment& environment) : environment_(environment) {}

  bool has(Names names) const { return find(names) != nullptr; }
  /// The value, which is not remembered.
  std::string peek(Names names) const;

  std::optional<std::string> text(Names names);
  /// A rank, from 0.
  std::optional<int> index(Names names) { return number(names, 0, kMaxCount - 1); }
  /// A size, from 1.
  std::optional<int> count(Names names) { return number(names, 1, kMaxCount); }
  std::optional<int> number(Names names, int min, int max);

  /// Throws unless each entry has a variable that is set, naming all that are not.
  void require(std::initializer_list<Names> needed) const;
  /// Throws a ConfigError with `problem` and every variable that was read.
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  static constexpr int kMaxCount = 1 << 24;

  const Environment::value_type* find(Names names) const;

  const Environment& environment_;
  std::vector<std::string> read_;
};

}  // namespace rankwise
