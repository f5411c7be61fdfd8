#pragma once

struct CUstream_st;

namespace rankwise {

/// The same type as cudaStream_t and CUstream. Null is CUDA's legacy default stream.
using CudaStream = ::CUstream_st*;

}  // namespace rankwise
