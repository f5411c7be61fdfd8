rankwise_test(cuda_test SOURCES cuda_test.cpp LIBRARIES rankwise::runtime)

if(RANKWISE_HAS_CUDA)
  target_sources(cuda_test PRIVATE kernels.cu)
  target_include_directories(cuda_test SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
else()
  target_sources(cuda_test PRIVATE no_kernels.cpp)
endif()
