#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/format/manifest.h"
#include "checkpoint/format/tensor.h"

namespace rankwise::checkpoint {

/// A tensor's box in host memory, for as long as `owner` lives.
struct TensorBytes {
  storage::Bytes bytes;
  std::shared_ptr<const void> owner;
};
/// Asked for one tensor at a time, so that no more than one is ever copied off a GPU.
using TensorSource = std::function<TensorBytes(std::size_t index)>;

/// Where a rank stores the tensors of a tracked object.
std::string tensor_file(std::string_view object, int rank);

/// Writes those of `tensors` whose indices are `chosen`.
FileRecord write_safetensors(Storage& storage, const std::string& name,
                             const std::vector<TensorInfo>& tensors,
                             std::vector<std::size_t> chosen, const TensorSource& source);

/// Where in the file each tensor begins. Throws ConfigError for a malformed header.
std::map<std::string, std::uint64_t> read_safetensors_index(const Storage& storage,
                                                            const std::string& name);

}  // namespace rankwise::checkpoint
