#include "kernels.h"

namespace rankwise::test {

const Kernels* const kKernels = nullptr;

}  // namespace rankwise::test
