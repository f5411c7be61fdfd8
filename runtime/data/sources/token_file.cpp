#include "data/sources/token_file.h"

#include <unistd.h>

#include "base/strformat.h"
#include "data/sources/other_formats.h"

namespace rankwise::sources {
namespace {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string with_extension(const std::string& path, std::string_view extension) {
  return path.substr(0, path.size() - extension.size()).append(extension);
}

// Anything can be read as raw tokens, so a mistake would train on noise.
void require_raw(const std::string& path, std::string_view bytes, std::optional<DType> dtype) {
  constexpr std::string_view kOverride = "If it does hold raw tokens, pass format=\"raw\"";
  if (const std::optional<OtherFormat> format = recognise_format(bytes)) {
    malformed("is {}; {}. {}", format->name, format->way_out, kOverride);
  }
  if (path.ends_with(".npy")) {
    malformed("does not start with the magic string of a .npy file. {}", kOverride);
  }
  if (bytes.size() > 512 && bytes.substr(257).starts_with("ustar")) {
    malformed("is a tar archive; unpack it, or read it with TarDataset. {}", kOverride);
  }
  const bool has_byte_tokens = dtype && size_of(*dtype) == 1;
  const bool is_wide_text = path.ends_with(".txt") && bytes.starts_with("\xff\xfe");
  if (!has_byte_tokens && (is_text(bytes) || is_wide_text)) {
    malformed("is text; tokenize it first, or read its bytes with the dtype uint8. {}", kOverride);
  }
}

TokenFormat detect(const std::string& path, std::string_view bytes, std::optional<DType> dtype) {
  if (path.ends_with(".bin") && exists(with_extension(path, ".idx"))) return TokenFormat::megatron;
  if (is_npy(bytes)) return TokenFormat::npy;
  if (is_llmc(bytes)) return TokenFormat::llmc;
  require_raw(path, bytes, dtype);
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
    if (format == TokenFormat::automatic) format = detect(file.path(), bytes, dtype);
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
