#include "protocol/archive.h"

#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/strformat.h"
#include "base/text.h"
#include "rankwise/error.h"

namespace rankwise::protocol {
namespace {

constexpr std::string_view kFormat = "rankwise code 1\n";
constexpr int kGzipWindow = MAX_WBITS + 16;
/// Higher levels take twice as long for a twentieth less.
constexpr int kLevel = 4;
constexpr std::size_t kHeaderBytes = kMaxArchiveEntries * 512;

/// Feeds `input` through `step` until the output is over `limit`, and returns the last result.
int pump(z_stream& stream, std::string_view input, std::string& output, std::size_t limit,
         const auto& step) {
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  std::array<char, 1 << 16> buffer;
  int result = Z_OK;
  do {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    result = step();
    output.append(buffer.data(), buffer.size() - stream.avail_out);
  } while (result == Z_OK && stream.avail_out == 0 && output.size() <= limit);
  return result;
}

std::string decompress(std::string_view packed) {
  z_stream stream{};
  if (::inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, ::inflateEnd);
  std::string bytes;
  const int result = pump(stream, packed, bytes, kMaxUnpackedBytes + kHeaderBytes,
                          [&] { return ::inflate(&stream, Z_NO_FLUSH); });
  if (bytes.size() > kMaxUnpackedBytes + kHeaderBytes)
    throw ConfigError(strformat("the code unpacks to over {} MiB", kMaxUnpackedBytes >> 20));
  if (result != Z_STREAM_END || stream.avail_in != 0)
    throw ConfigError("the code's archive is damaged or cut short");
  return bytes;
}

std::size_t take_number(std::string_view& text, int base) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end == text.end() || *end != ' ')
    throw ConfigError("the code's archive has a malformed entry");
  text = {end + 1, text.end()};
  return number;
}

ArchiveEntry take_entry(std::string_view& text) {
  const auto mode = static_cast<mode_t>(take_number(text, 8) & (S_IFMT | ACCESSPERMS));
  const std::size_t size = take_number(text, 10);
  const std::size_t end = text.find('\0');
  if (end == text.npos || size > text.size() - end - 1 || !(S_ISREG(mode) || S_ISLNK(mode)))
    throw ConfigError("the code's archive has a malformed entry");
  const ArchiveEntry entry{text.substr(0, end), mode, text.substr(end + 1, size)};
  text.remove_prefix(end + 1 + size);
  return entry;
}

/// An entry below another would be written through that one, which may be a link.
bool stays_inside(std::string_view path, const std::vector<ArchiveEntry>& earlier) {
  for (std::size_t begin = 0;;) {
    const std::size_t end = path.find('/', begin);
    const std::string_view name = path.substr(begin, end - begin);
    if (name.empty() || name == "." || name == "..") return false;
    if (end == path.npos) return true;
    if (std::ranges::binary_search(earlier, path.substr(0, end), {}, &ArchiveEntry::path))
      return false;
    begin = end + 1;
  }
}

}  // namespace

struct ArchiveWriter::Stream : z_stream {};

ArchiveWriter::ArchiveWriter(std::size_t limit)
    : limit_(limit), stream_(std::make_unique<Stream>()) {
  if (::deflateInit2(stream_.get(), kLevel, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  compress(kFormat, Z_NO_FLUSH);
}

ArchiveWriter::~ArchiveWriter() { ::deflateEnd(stream_.get()); }

void ArchiveWriter::add(const ArchiveEntry& entry) {
  compress(strformat("{:o} {} {}{}", entry.mode, entry.content.size(), entry.path, '\0'),
           Z_NO_FLUSH);
  compress(entry.content, Z_NO_FLUSH);
}

std::string ArchiveWriter::finish() {
  compress({}, Z_FINISH);
  return std::move(packed_);
}

void ArchiveWriter::compress(std::string_view bytes, int flush) {
  if (size() <= limit_)
    pump(*stream_, bytes, packed_, limit_, [&] { return ::deflate(stream_.get(), flush); });
}

Archive::Archive(std::string_view packed) : bytes_(decompress(packed)) {
  std::string_view rest = bytes_;
  if (!rest.starts_with(kFormat))
    throw ConfigError("the code's archive is of a format that this release does not know");
  for (rest.remove_prefix(kFormat.size()); !rest.empty();) {
    const ArchiveEntry entry = take_entry(rest);
    if (entries_.size() == kMaxArchiveEntries)
      throw ConfigError(strformat("the code has over {} files", kMaxArchiveEntries));
    if (!stays_inside(entry.path, entries_)) {
      throw ConfigError(strformat("the code's archive has an entry that would leave its folder: {}",
                                  one_line(entry.path, 200)));
    }
    if (!entries_.empty() && entry.path <= entries_.back().path)
      throw ConfigError("the code's archive has entries that are out of order");
    entries_.push_back(entry);
  }
}

}  // namespace rankwise::protocol
