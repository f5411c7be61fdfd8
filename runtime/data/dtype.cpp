#include "rankwise/dtype.h"

#include <array>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise {
namespace {

struct Description {
  std::string_view name;
  std::size_t size;
};

// In the order of DType.
constexpr auto kTypes = std::to_array<Description>({
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"uint32", 4},
    {"int32", 4},
    {"uint64", 8},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
});

}  // namespace

std::size_t size_of(DType type) { return kTypes.at(static_cast<std::size_t>(type)).size; }

std::string_view name_of(DType type) { return kTypes.at(static_cast<std::size_t>(type)).name; }

DType parse_dtype(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i);
    known.append(i == 0 ? "" : ", ").append(kTypes[i].name);
  }
  throw ConfigError(strformat("unknown dtype \"{:.80}\"; it must be one of {}", name, known));
}

}  // namespace rankwise
