#include "base/system.h"

#include <fcntl.h>
#include <sys/random.h>

#include <array>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"

namespace rankwise {

std::string read_small_file(const std::string& path) {
  constexpr std::size_t kMaxBytes = 4 << 20;
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 4096> buffer;
  while (file && content.size() < kMaxBytes) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    content.append(buffer.data(), count);
  }
  return content;
}

std::string random_name() {
  std::uint64_t bits = 0;
  if (::getrandom(&bits, sizeof bits, 0) != sizeof bits) throw_errno("cannot get random bytes");
  return strformat("{:016x}", bits);
}

}  // namespace rankwise
