#include "comm/reduction.h"

#include <gloo/types.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace rankwise::comm {
namespace {

struct Float16 {
  Float16(float value) : stored(gloo::cpu_float2half_rn(value)) {}
  operator float() const { return gloo::cpu_half2float(stored); }
  gloo::float16 stored;
};

struct BFloat16 {
  BFloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    // To nearest, ties to even. Rounding could turn a NaN into an infinity.
    stored = std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(std::uint32_t{stored} << 16); }
  std::uint16_t stored;
};

template <class Visitor>
void visit_type(DType type, Visitor visit) {
  switch (type) {
    case DType::boolean:
    case DType::uint8: return visit(std::uint8_t{});
    case DType::int8: return visit(std::int8_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::float16: return visit(Float16(0));
    case DType::bfloat16: return visit(BFloat16(0));
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    default: throw Error("this type cannot be reduced");
  }
}

// Unsigned arithmetic wraps around where signed overflow would be undefined.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
void combine_as(Reduce reduce, T* out, const T* a, const T* b, std::size_t count) {
  const auto apply = [=](auto operation) {
    for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<T>(operation(a[i], b[i]));
  };
  switch (reduce) {
    case Reduce::sum:
    case Reduce::mean: return apply([](T x, T y) { return wrapping(x) + wrapping(y); });
    case Reduce::product: return apply([](T x, T y) { return wrapping(x) * wrapping(y); });
    case Reduce::min: return apply([](T x, T y) { return y < x ? y : x; });
    case Reduce::max: return apply([](T x, T y) { return x < y ? y : x; });
  }
}

}  // namespace

void combine(DType type, Reduce reduce, void* out, const void* a, const void* b,
             std::size_t count) {
  visit_type(type, [&]<class T>(T /*tag*/) {
    combine_as(reduce, static_cast<T*>(out), static_cast<const T*>(a), static_cast<const T*>(b),
               count);
  });
}

void divide(Buffer values, int divisor) {
  visit_type(values.dtype, [&]<class T>(T /*tag*/) {
    if constexpr (!std::is_integral_v<T>) {
      T* data = static_cast<T*>(values.data);
      for (std::size_t i = 0; i < values.count; ++i) {
        data[i] = data[i] / static_cast<float>(divisor);
      }
    }
  });
}

}  // namespace rankwise::comm
