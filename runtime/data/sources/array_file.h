#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "data/sources/formats.h"
#include "data/sources/mapped_file.h"

namespace rankwise::sources {

/// A gzipped array cannot be mapped, so each process that reads it holds it in memory.
inline constexpr std::size_t kMaxInflatedBytes = std::size_t{2} << 30;

/// The rows of a `.npy` or IDX file, which may be gzipped. Const use is thread-safe.
class ArrayFile {
 public:
  explicit ArrayFile(std::string path);

  const std::string& path() const { return file_.path(); }
  DType dtype() const { return layout_.dtype; }
  std::uint64_t rows() const { return layout_.shape.front(); }
  std::span<const std::uint64_t> row_shape() const { return std::span(layout_.shape).subspan(1); }

  /// Fills `out`, which has a row's size, in C order and the machine's byte order.
  void read_row(std::uint64_t row, std::span<std::byte> out) const;

 private:
  void copy_row(std::string_view bytes, std::uint64_t row, std::span<std::byte> out) const;

  MappedFile file_;
  std::string inflated_;
  ArrayLayout layout_;
};

}  // namespace rankwise::sources
