#include "rankwise/generator.h"

#include <Random123/philox.h>

namespace rankwise {

// The layout of counter and key is cuRAND's, and must match the device branch of Generator::philox.
Generator::Block Generator::philox_on_host(std::uint64_t key, std::uint64_t stream,
                                           std::uint64_t index) {
  using Word = std::uint32_t;
  const philox4x32_ctr_t counter = {
      {Word(index), Word(index >> 32), Word(stream), Word(stream >> 32)}};
  const philox4x32_key_t key_words = {{Word(key), Word(key >> 32)}};
  const philox4x32_ctr_t out = philox4x32(counter, key_words);
  return {{out.v[0], out.v[1], out.v[2], out.v[3]}};
}

}  // namespace rankwise
