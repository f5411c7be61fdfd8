#include "checkpoint/format/safetensors.h"

#include <algorithm>
#include <bit>
#include <cctype>

#include "base/strformat.h"
#include "checkpoint/format/checked_files.h"

namespace rankwise::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr const char* kMetadata = "__metadata__";
/// The safetensors library reads no larger header.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::size_t kMaxNameBytes = 120;

std::uint64_t stored_bytes(const TensorInfo& tensor) {
  return element_count(tensor.box.shape) * element_bytes(tensor.dtype);
}

std::string header_of(const std::vector<TensorInfo>& tensors,
                      const std::vector<std::size_t>& chosen) {
  Config header, metadata{{"format", "pt"}};
  std::uint64_t end = 0;
  for (const std::size_t index : chosen) {
    const TensorInfo& tensor = tensors[index];
    const std::uint64_t begin = std::exchange(end, end + stored_bytes(tensor));
    header.set(tensor.name, {{"dtype", tensor.dtype},
                             {"shape", tensor.box.shape},
                             {"data_offsets", std::vector{begin, end}}});
    if (!tensor.is_sharded()) continue;
    metadata.set("shard:" + tensor.name,
                 Config{{"shape", tensor.shape}, {"offset", tensor.box.offset}}.dump());
  }
  std::string text = header.set(kMetadata, std::move(metadata)).dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > kMaxHeaderBytes) {
    throw ConfigError(strformat("{} tensors are too many for one safetensors file", chosen.size()));
  }
  return text;
}

}  // namespace

std::string tensor_file(std::string_view object, int rank) {
  std::string plain(object.substr(0, kMaxNameBytes));
  std::ranges::replace_if(
      plain,
      [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-' && c != '_'); },
      '_');
  if (plain != object) plain += "." + checksum_of(object);
  return strformat("{}/{}.rank-{}.safetensors", kOwnFolder, plain, rank);
}

FileRecord write_safetensors(Storage& storage, const std::string& name,
                             const std::vector<TensorInfo>& tensors,
                             std::vector<std::size_t> chosen, const TensorSource& source) {
  // The format allows no gaps, so the widest types go first to keep every tensor aligned.
  std::ranges::sort(chosen, std::greater(), [&](std::size_t index) {
    return std::pair(element_bytes(tensors[index].dtype), tensors.size() - index);
  });
  const std::string header = header_of(tensors, chosen);
  const std::uint64_t header_bytes = header.size();
  std::uint64_t size = sizeof header_bytes + header_bytes;
  for (const std::size_t index : chosen) size += stored_bytes(tensors[index]);

  CheckedWriter writer(storage, name, size);
  writer.append(std::as_bytes(std::span(&header_bytes, 1)));
  writer.append(storage::bytes_of(header));
  for (const std::size_t index : chosen) {
    const TensorBytes tensor = source(index);
    if (tensor.bytes.size() != stored_bytes(tensors[index])) {
      throw Error(strformat("{} changed its size while it was saved", tensors[index].name));
    }
    writer.append(tensor.bytes);
  }
  return writer.finish();
}

std::map<std::string, std::uint64_t> read_safetensors_index(const Storage& storage,
                                                            const std::string& name) {
  std::uint64_t header_bytes = 0;
  storage.read(name, 0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > kMaxHeaderBytes) throw ConfigError(name + " is not a safetensors file");
  std::string text(header_bytes, '\0');
  storage.read(name, sizeof header_bytes, std::as_writable_bytes(std::span(text)));
  const Config header = Config::parse(text);
  std::map<std::string, std::uint64_t> index;
  for (const auto& [tensor, entry] : header.map()) {
    if (tensor == kMetadata) continue;
    const auto range = entry.get<std::vector<std::uint64_t>>("data_offsets");
    if (range.size() != 2) throw ConfigError(strformat("{} has no range for {:.80}", name, tensor));
    index[tensor] = sizeof header_bytes + header_bytes + range[0];
  }
  return index;
}

}  // namespace rankwise::checkpoint
