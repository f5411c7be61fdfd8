#include "data/sources/token_file.h"

#include <unistd.h>

#include "base/strformat.h"

namespace rankwise::sources {
namespace {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string with_extension(const std::string& path, std::string_view extension) {
  return path.substr(0, path.size() - extension.size()).append(extension);
}

TokenFormat detect(const std::string& path, std::string_view bytes) {
  if (path.ends_with(".bin") && exists(with_extension(path, ".idx"))) return TokenFormat::megatron;
  if (is_npy(bytes) || path.ends_with(".npy")) return TokenFormat::npy;
  if (is_llmc(bytes)) return TokenFormat::llmc;
  if (is_gzip(bytes) && path.ends_with(".gz")) {
    malformed("is compressed; decompress it, so that it can be mapped");
  }
  return TokenFormat::raw;
}

ArrayLayout megatron_layout(const MappedFile& data) {
  const MappedFile index(with_extension(data.path(), ".idx"));
  ArrayLayout layout;
  index.read([&](std::string_view bytes) { layout = parse_megatron_index(bytes); });
  data.read([&](std::string_view bytes) { require_size(layout, bytes.size()); });
  return layout;
}

ArrayLayout layout_of(const MappedFile& file, TokenFormat format, std::optional<DType> dtype) {
  ArrayLayout layout;
  file.read([&](std::string_view bytes) {
    if (format == TokenFormat::automatic) format = detect(file.path(), bytes);
    if (format == TokenFormat::npy) layout = parse_npy(bytes);
    if (format == TokenFormat::llmc) layout = parse_llmc(bytes);
    if (format != TokenFormat::raw) return;
    if (!dtype) {
      throw ConfigError(file.path() + ": has no header, so it needs a dtype, such as \"uint16\"");
    }
    layout = parse_raw(bytes, *dtype);
  });
  return format == TokenFormat::megatron ? megatron_layout(file) : layout;
}

}  // namespace

TokenFormat parse_token_format(std::string_view name) {
  if (name == "auto") return TokenFormat::automatic;
  if (name == "raw") return TokenFormat::raw;
  if (name == "llm.c") return TokenFormat::llmc;
  if (name == "npy") return TokenFormat::npy;
  if (name == "megatron") return TokenFormat::megatron;
  throw ConfigError(
      strformat("unknown token format \"{}\"; it must be one of auto, raw, llm.c, npy, megatron",
                printable(name)));
}

std::string token_data_path(const std::string& path, TokenFormat format) {
  if (format != TokenFormat::automatic && format != TokenFormat::megatron) return path;
  if (path.ends_with(".idx")) {
    // Without its index, the `.bin` file could pass for raw tokens.
    if (!exists(path)) throw DataError(path + ": does not exist");
    return with_extension(path, ".bin");
  }
  if (path.ends_with(".bin")) return path;
  const bool prefix = format == TokenFormat::megatron || (!exists(path) && exists(path + ".idx"));
  return prefix ? path + ".bin" : path;
}

TokenFile::TokenFile(const std::string& path, TokenFormat format, std::optional<DType> dtype)
    : file_(token_data_path(path, format)),
      layout_(layout_of(file_, format, dtype)),
      token_bytes_(size_of(layout_.dtype)),
      widen_(widen_from(layout_.dtype, layout_.big_endian)) {
  if (dtype && *dtype != layout_.dtype) {
    file_.fail(strformat("holds {}, but dtype is {}", name_of(layout_.dtype), name_of(*dtype)));
  }
  if (widen_ == nullptr) {
    file_.fail(strformat("holds {}, but tokens are integers", name_of(layout_.dtype)));
  }
  if (layout_.shape.size() != 1) {
    file_.fail(strformat("has {} dimensions, but tokens have one; ArrayDataset reads rows",
                         layout_.shape.size()));
  }
}

void TokenFile::read(std::uint64_t first, std::span<std::int64_t> out) const {
  file_.read([&](std::string_view bytes) { widen_(bytes.data() + offset_of(first), out); });
}

}  // namespace rankwise::sources
