#include "kube/files.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"

namespace rankwise::kube {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

[[noreturn]] void throw_unreadable(std::string_view name) {
  throw ConfigError(strformat("cannot read {}: {}", name, std::generic_category().message(errno)));
}

unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string read_all(int fd, std::string_view name, std::size_t max_bytes, Deadline deadline) {
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() <= max_bytes) {
    if (!wait_for(fd, POLLIN, deadline))
      throw ConfigError(strformat("{} did not end in time", name));
    const ssize_t count = ::read(fd, buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR && errno != EAGAIN) throw_unreadable(name);
    if (count > 0) text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  throw ConfigError(strformat("{} is larger than the limit of {} KiB", name, max_bytes >> 10));
}

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_unreadable(path);
  return read_all(file.get(), path, max_bytes);
}

std::string trimmed(std::string_view text) {
  const auto first = text.find_first_not_of(kSpace);
  if (first == text.npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(kSpace) + 1 - first));
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return kSpace.find(c) != kSpace.npos; });
  const std::size_t padding = digits.size() - (digits.find_last_not_of('=') + 1);
  if (digits.size() % 4 != 0 || padding > 2) return std::nullopt;
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(bytes_of(bytes), bytes_of(digits), static_cast<int>(digits.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(bytes.size() - padding);
  return bytes;
}

std::string encode_base64(std::string_view bytes) {
  std::string digits((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(bytes_of(digits), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return digits;
}

}  // namespace rankwise::kube
