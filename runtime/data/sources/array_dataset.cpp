#include <algorithm>

#include "data/limits.h"
#include "data/sources/array_file.h"
#include "data/sources/concatenation.h"
#include "data/sources/paths.h"
#include "rankwise/sources.h"

namespace rankwise {
namespace {

using namespace sources;

std::string describe_rows(const ArrayFile& file) {
  std::string shape;
  for (const std::uint64_t length : file.row_shape()) {
    shape.append(shape.empty() ? "" : ", ").append(std::to_string(length));
  }
  return strformat("{} rows of shape [{}]", name_of(file.dtype()), shape);
}

void require_alike(const ArrayFile& file, const ArrayFile& first) {
  if (file.dtype() != first.dtype() || !std::ranges::equal(file.row_shape(), first.row_shape())) {
    malformed("{}: has {}, but {} has {}", file.path(), describe_rows(file), first.path(),
              describe_rows(first));
  }
}

}  // namespace

/// One named array, over one file or many.
struct ArrayDataset::Column {
  std::string name;
  std::vector<std::unique_ptr<ArrayFile>> files;
  Concatenation rows;

  void open(const std::string& path) {
    const ArrayFile& file = *files.emplace_back(std::make_unique<ArrayFile>(path));
    require_alike(file, *files.front());
    // Empty rows take no bytes, so a file's size does not bound their number.
    if (file.rows() > data::kMaxCount - rows.size()) {
      malformed("{}: brings its array to more than 2^62 rows", path);
    }
    rows.append(file.rows());
  }

  /// Adds the array to `writer`, with `shape` before the axes of a row.
  std::span<std::byte> add_to(ArrayWriter& writer, Shape shape) const {
    const ArrayFile& first = *files.front();
    shape.insert(shape.end(), first.row_shape().begin(), first.row_shape().end());
    return writer.add(name, first.dtype(), std::move(shape));
  }

  void read(std::uint64_t index, std::span<std::byte> out) const {
    const Place place = rows.locate(index);
    files[place.part]->read_row(place.index, out);
  }

  std::string describe() const {
    const std::string others = strformat(" and {} more", files.size() - 1);
    return strformat("{}{}", files.front()->path(), files.size() > 1 ? others : "");
  }
};

ArrayDataset::ArrayDataset(const Config& config) {
  if (!config.is_map() || config.map().empty()) {
    throw ConfigError("ArrayDataset needs the name and the path of at least one array");
  }
  const auto columns = std::make_shared<std::vector<Column>>();
  for (const auto& [name, paths] : config.map()) {
    Column& column = columns->emplace_back(Column{.name = name});
    for (const std::string& path : expand_paths(paths)) column.open(path);
    const Column& first = columns->front();
    if (column.rows.size() != first.rows.size()) {
      malformed("{}: has {} rows, but {} has {}", column.describe(), column.rows.size(),
                first.describe(), first.rows.size());
    }
  }
  columns_ = columns;
}

std::uint64_t ArrayDataset::size() const { return columns_->front().rows.size(); }

Sample ArrayDataset::get(std::uint64_t index, Generator& /*rng*/) const {
  Sample sample;
  for (const Column& column : *columns_) column.read(index, column.add_to(sample, {}));
  return sample;
}

void ArrayDataset::fill(const BatchRequest& request, ArrayWriter& batch) const {
  const std::size_t count = request.indices.size();
  for (const Column& column : *columns_) {
    const std::span<std::byte> out = column.add_to(batch, {count});
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t row_bytes = out.size() / count;
      request.begin_sample(request.indices[i]);
      column.read(request.indices[i], out.subspan(i * row_bytes, row_bytes));
    }
  }
}

}  // namespace rankwise
