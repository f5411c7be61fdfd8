#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/sources/convert.h"
#include "data/sources/formats.h"
#include "data/sources/mapped_file.h"

namespace rankwise::sources {

enum class TokenFormat { automatic, raw, llmc, npy, megatron };

/// Throws a ConfigError that lists the names.
TokenFormat parse_token_format(std::string_view name);

/// The file that holds the tokens: for a Megatron pair named by its `.idx` file or by its common
/// prefix, the `.bin` file.
std::string token_data_path(const std::string& path, TokenFormat format);

/// One stream of tokens. Const use is thread-safe.
class TokenFile {
 public:
  /// Raw files need `dtype`. For the others it must agree with the header, if given.
  TokenFile(const std::string& path, TokenFormat format, std::optional<DType> dtype);

  const std::string& path() const { return file_.path(); }
  std::uint64_t size() const { return layout_.shape.front(); }
  /// The tokens from `first`, which must all be within the file.
  void read(std::uint64_t first, std::span<std::int64_t> out) const;
  void prefetch(std::uint64_t first) const { file_.prefetch(offset_of(first)); }

 private:
  std::uint64_t offset_of(std::uint64_t token) const {
    return layout_.offset + token * token_bytes_;
  }

  MappedFile file_;
  ArrayLayout layout_;
  std::size_t token_bytes_ = 0;
  Widen widen_ = nullptr;
};

}  // namespace rankwise::sources
