#include "data/sources/array_file.h"

#include <cstring>
#include <utility>

#include "data/sources/convert.h"
#include "data/sources/other_formats.h"

namespace rankwise::sources {
namespace {

ArrayLayout parse_array(std::string_view bytes) {
  if (is_npy(bytes)) return parse_npy(bytes);
  refuse_other_format(bytes);
  if (is_idx(bytes)) return parse_idx(bytes);
  malformed("is neither a .npy file nor an IDX file");
}

/// Copies an array whose first index varies fastest, `stride` bytes apart, into C order.
void gather_fortran(const char* from, std::span<const std::uint64_t> shape, std::uint64_t stride,
                    std::span<std::byte> out) {
  if (shape.empty()) {
    std::memcpy(out.data(), from, out.size());
    return;
  }
  const std::size_t slice = out.size() / shape.front();
  for (std::uint64_t i = 0; i < shape.front(); ++i) {
    gather_fortran(from + i * stride, shape.subspan(1), stride * shape.front(),
                   out.subspan(i * slice, slice));
  }
}

}  // namespace

ArrayFile::ArrayFile(std::string path) : file_(std::move(path)) {
  file_.read([&](std::string_view bytes) {
    if (is_gzip(bytes)) bytes = inflated_ = gunzip(bytes, kMaxInflatedBytes);
    layout_ = parse_array(bytes);
    if (layout_.shape.empty()) malformed("holds a single value, which has no rows");
  });
}

void ArrayFile::read_row(std::uint64_t row, std::span<std::byte> out) const {
  if (out.empty()) return;
  if (inflated_.empty()) {
    file_.read([&](std::string_view bytes) { copy_row(bytes, row, out); });
  } else {
    copy_row(inflated_, row, out);
  }
}

void ArrayFile::copy_row(std::string_view bytes, std::uint64_t row,
                         std::span<std::byte> out) const {
  const char* array = bytes.data() + layout_.offset;
  const std::size_t element = size_of(layout_.dtype);
  if (layout_.fortran_order) {
    gather_fortran(array + row * element, row_shape(), rows() * element, out);
  } else {
    std::memcpy(out.data(), array + row * out.size(), out.size());
  }
  if (layout_.big_endian) swap_bytes(out, element);
}

}  // namespace rankwise::sources
