#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rankwise/dtype.h"

namespace rankwise {

/// The length of each axis, slowest first. A scalar has none.
using Shape = std::vector<std::size_t>;

/// A view of a named, contiguous array. The Sample or Batch that holds it owns the bytes.
struct Array {
  std::string name;
  DType dtype = DType::uint8;
  Shape shape;
  std::span<std::byte> bytes;

  /// Throws DataError unless T is the element type.
  template <class T>
  std::span<const T> as() const {
    require(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  void require(DType expected) const;
};

/// Named arrays to read. A name that is missing throws a DataError that lists the names.
class Arrays {
 public:
  /// In the order in which they were added.
  const std::vector<Array>& arrays() const { return arrays_; }
  bool contains(std::string_view name) const;
  const Array& array(std::string_view name) const;

  template <class T>
  std::span<const T> get(std::string_view name) const {
    return array(name).as<T>();
  }
  const Shape& shape(std::string_view name) const { return array(name).shape; }

 protected:
  std::vector<Array> arrays_;
};

/// Named arrays to write. A name added twice, or more than 1 TiB, throws DataError.
/// Not thread-safe.
class ArrayWriter : public Arrays {
 public:
  ArrayWriter() = default;
  ArrayWriter(ArrayWriter&&) = default;
  ArrayWriter& operator=(ArrayWriter&&) = default;
  virtual ~ArrayWriter() = default;

  /// Adds an array whose bytes the caller must all write. Earlier arrays stay where they are.
  /// Any number of arrays may have no name.
  std::span<std::byte> add(std::string name, DType dtype, Shape shape);
  template <class T>
  std::span<T> add(std::string name, Shape shape) {
    const std::span<std::byte> bytes = add(std::move(name), dtype_of<T>(), std::move(shape));
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// These add a copy: of a scalar, of a vector, and of an array of any shape.
  template <class T>
    requires std::is_arithmetic_v<T>
  void set(std::string name, T value) {
    add<T>(std::move(name), {})[0] = value;
  }
  template <std::ranges::contiguous_range Range>
  void set(std::string name, const Range& values) {
    set(std::move(name), values, {std::ranges::size(values)});
  }
  template <std::ranges::contiguous_range Range>
  void set(std::string name, const Range& values, Shape shape) {
    add_copy(std::move(name), dtype_of<std::ranges::range_value_t<Range>>(), std::move(shape),
             std::as_bytes(std::span(values)));
  }

 private:
  virtual std::byte* allocate(std::size_t bytes) = 0;
  void add_copy(std::string name, DType dtype, Shape shape, std::span<const std::byte> bytes);
};

/// What a dataset's `get` returns. It owns its arrays, and can be moved but not copied.
///
///     Sample sample;
///     std::span<float> pixels = sample.add<float>("x", {28, 28});
///     sample.set("y", label);
class Sample final : public ArrayWriter {
 private:
  std::byte* allocate(std::size_t bytes) override;

  std::vector<std::unique_ptr<std::byte[]>> storage_;
};

/// What a loader delivers. Copies share the arrays, which stay valid until the last copy is gone,
/// even after the loader. Any thread may read a batch or destroy its copy.
class Batch : public Arrays {
 public:
  Batch() = default;
  /// `storage` keeps the bytes of `arrays` alive.
  Batch(std::vector<Array> arrays, std::shared_ptr<void> storage,
        std::vector<std::uint64_t> indices, std::size_t valid)
      : storage_(std::move(storage)), indices_(std::move(indices)), valid_(valid) {
    arrays_ = std::move(arrays);
  }

  /// The number of samples, with padding.
  std::size_t size() const { return indices_.size(); }
  /// How many of the first samples are real. The rest are padding, and may be all of them.
  std::size_t valid() const { return valid_; }
  /// Each sample's index in the dataset.
  const std::vector<std::uint64_t>& indices() const { return indices_; }

 private:
  std::shared_ptr<void> storage_;
  std::vector<std::uint64_t> indices_;
  std::size_t valid_ = 0;
};

}  // namespace rankwise
