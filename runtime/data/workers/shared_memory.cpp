#include "data/workers/shared_memory.h"

#include <sys/mman.h>

#include "base/errors.h"
#include "base/strformat.h"

namespace rankwise::data {
namespace {

std::byte* require_mapped(void* address, std::size_t bytes) {
  if (address == MAP_FAILED) {
    const int code = errno;
    throw_errno(strformat("cannot map {} bytes of shared memory", bytes), code);
  }
  return static_cast<std::byte*>(address);
}

}  // namespace

Fd make_shared_memory(std::size_t bytes) {
  Fd memory(::memfd_create("rankwise-batch", MFD_CLOEXEC));
  if (!memory) throw_errno("cannot make shared memory for a batch");
  resize_shared_memory(memory, bytes);
  return memory;
}

void resize_shared_memory(const Fd& memory, std::size_t bytes) {
  if (::ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    throw_errno("cannot resize a batch's shared memory");
  }
}

Mapping::Mapping(const Fd& memory, std::size_t bytes)
    : data_(require_mapped(
          ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0), bytes)),
      size_(bytes) {}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void Mapping::grow(std::size_t bytes) {
  data_ = require_mapped(::mremap(data_, size_, bytes, MREMAP_MAYMOVE), bytes);
  size_ = bytes;
}

}  // namespace rankwise::data
