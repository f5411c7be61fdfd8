#include "agent/frameworks/cuda.h"

#include <array>

#include "agent/output/search.h"

namespace rankwise::agent {

bool may_be_hardware_error(std::string_view output) {
  constexpr std::array<std::string_view, 12> kSigns{"CUDA error",
                                                    "cudaError",
                                                    "CUDA_ERROR_",
                                                    "CUBLAS_STATUS_",
                                                    "CUDNN_STATUS_",
                                                    "ECC error",
                                                    "Xid",
                                                    "NVLink",
                                                    "unhandled cuda error",
                                                    "ncclUnhandledCudaError",
                                                    "ncclSystemError",
                                                    "HIP error"};
  return contains_any(output, kSigns);
}

}  // namespace rankwise::agent
