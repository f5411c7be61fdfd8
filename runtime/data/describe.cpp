#include "data/describe.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::data {
namespace {

std::string describe_numbers(const auto& numbers) {
  constexpr std::size_t kShown = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(numbers.size(), kShown); ++i) {
    text += (i == 0 ? "" : ", ") + std::to_string(numbers[i]);
  }
  return strformat("[{}{}]", text, numbers.size() > kShown ? ", ..." : "");
}

std::string current_exception_type() {
  const char* mangled = abi::__cxa_current_exception_type()->name();
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : mangled;
}

}  // namespace

std::string describe_array(DType dtype, const Shape& shape) {
  return std::string(name_of(dtype)) + describe_numbers(shape);
}

std::string describe_work(std::uint64_t sample, std::span<const std::uint64_t> indices) {
  if (sample != kNoSample) return strformat("sample {}", sample);
  return indices.empty() ? "a batch" : "the batch of samples " + describe_numbers(indices);
}

std::string describe_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return error.what();
  } catch (const std::exception& error) {
    return strformat("{}: {}", current_exception_type(), error.what());
  } catch (...) {
    return "an exception of type " + current_exception_type();
  }
}

}  // namespace rankwise::data
