#include "data/sources/tar.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "data/sources/formats.h"
#include "data/sources/other_formats.h"

namespace rankwise::sources {
namespace {

constexpr std::uint64_t kBlock = 512;
constexpr std::uint64_t kMaxExtensionBytes = 1 << 20;
constexpr std::size_t kChecksumAt = 148;
constexpr std::size_t kChecksumBytes = 8;

/// What PAX and GNU extension headers say about the member after them.
struct Overrides {
  std::optional<std::string> name;
  std::optional<std::uint64_t> size;
};

std::string_view until_nul(std::string_view field) { return field.substr(0, field.find('\0')); }

bool all_zero(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

std::optional<std::uint64_t> parse_number(std::string_view digits, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return value;
}

/// Octal digits, or GNU's big-endian bytes for sizes of 8 GiB and more.
std::optional<std::uint64_t> parse_field(std::string_view field) {
  if (field.front() == '\x80') {
    if (!all_zero(field.substr(1, field.size() - 8 - 1))) return std::nullopt;
    return __builtin_bswap64(load<std::uint64_t>(field, field.size() - 8));
  }
  field = until_nul(field);
  const std::size_t first = field.find_first_not_of(' ');
  if (first == std::string_view::npos) return 0;
  return parse_number(field.substr(first, field.find_last_not_of(' ') + 1 - first), 8);
}

// Solaris and HP-UX sum the bytes as signed.
template <class Byte>
bool checksum_matches(std::string_view header) {
  std::int32_t sum = ' ' * kChecksumBytes;
  for (std::size_t i = 0; i < kBlock; ++i) sum += static_cast<Byte>(header[i]);
  const std::string_view field = header.substr(kChecksumAt, kChecksumBytes);
  for (const char byte : field) sum -= static_cast<Byte>(byte);
  return field.front() != '\x80' && parse_field(field) == static_cast<std::uint64_t>(sum);
}

bool is_header(std::string_view block) {
  return checksum_matches<unsigned char>(block) || checksum_matches<signed char>(block);
}

std::string header_name(std::string_view header) {
  const std::string_view name = until_nul(header.substr(0, 100));
  const std::string_view prefix = until_nul(header.substr(345, 155));
  const bool posix = until_nul(header.substr(257, 6)) == "ustar";  // GNU keeps other things there
  return posix && !prefix.empty() ? strformat("{}/{}", prefix, name) : std::string(name);
}

/// Each record is "LENGTH key=value\n".
void read_pax_records(std::string_view records, std::uint64_t offset, Overrides& overrides) {
  while (!all_zero(records)) {
    const std::size_t space = records.find(' ');
    const std::size_t equals = records.find('=', space);
    const std::uint64_t length = parse_number(records.substr(0, space), 10).value_or(0);
    if (length > records.size() || equals >= length || records[length - 1] != '\n') {
      malformed("has a damaged PAX header at byte {}", offset);
    }
    const std::string_view key = records.substr(space + 1, equals - space - 1);
    const std::string_view value = records.substr(equals + 1, length - equals - 2);
    if (key.starts_with("GNU.sparse.")) malformed("has a sparse member at byte {}", offset);
    if (key == "path") overrides.name = value;
    if (key == "size") {
      overrides.size = parse_number(value, 10);
      if (!overrides.size) malformed("has a damaged PAX header at byte {}", offset);
    }
    records.remove_prefix(length);
  }
}

/// Nothing at the end-of-archive marker.
std::optional<std::string_view> header_at(std::string_view archive, std::uint64_t offset) {
  if (offset == 0 && (archive.size() < kBlock || !is_header(archive))) refuse_other_format(archive);
  if (offset + kBlock > archive.size()) {
    malformed("is truncated: it ends at byte {} with no end-of-archive marker", archive.size());
  }
  const std::string_view header = archive.substr(offset, kBlock);
  if (all_zero(header)) return std::nullopt;
  if (is_header(header)) return header;
  if (offset == 0) malformed("is not a tar file, or its first header is damaged");
  malformed("has a damaged tar header at byte {}", offset);
}

std::string_view data_at(std::string_view archive, std::uint64_t offset, std::string_view name,
                         std::optional<std::uint64_t> size) {
  if (!size) malformed("gives \"{}\" a size that is no number", printable(name));
  if (*size > archive.size() - offset) {
    malformed("is truncated: \"{}\" has {} of its {} bytes", printable(name),
              archive.size() - offset, *size);
  }
  return archive.substr(offset, *size);
}

}  // namespace

std::optional<TarMember> next_tar_member(std::string_view archive, std::uint64_t& offset) {
  Overrides overrides;
  while (const std::optional<std::string_view> header = header_at(archive, offset)) {
    const char type = (*header)[156];
    const bool extension = std::string_view("xXgLKV").find(type) != std::string_view::npos;
    const Overrides applied = extension ? Overrides() : std::exchange(overrides, {});
    std::string name = applied.name ? *applied.name : header_name(*header);
    const auto size = applied.size ? applied.size : parse_field(header->substr(124, 12));
    const bool folder = type == '5' || (type == '\0' && name.ends_with('/'));
    const std::string_view data = folder ? "" : data_at(archive, offset + kBlock, name, size);
    if (extension && data.size() > kMaxExtensionBytes) {
      malformed("has an extension header of over {} bytes at byte {}", kMaxExtensionBytes, offset);
    }
    if (type == 'x' || type == 'X') read_pax_records(data, offset, overrides);
    if (type == 'L') overrides.name = until_nul(data);
    offset += kBlock + (data.size() + kBlock - 1) / kBlock * kBlock;
    if (extension || folder || type == 'D') continue;  // D: a folder, with GNU's list of its files
    if (type == '0' || type == '\0' || type == '7') return TarMember{std::move(name), data};
    malformed(
        "holds \"{}\", which is a link, a device or a sparse file; for links, pack it again "
        "with tar --dereference --hard-dereference",
        printable(name));
  }
  // A header that was zeroed, or archives joined with cat, would lose samples in silence.
  if (!all_zero(archive.substr(offset))) {
    malformed("has data after the end-of-archive marker at byte {}", offset);
  }
  return std::nullopt;
}

}  // namespace rankwise::sources
