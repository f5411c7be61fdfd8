if(NOT TARGET rankwise::comm)
  return()
endif()

add_executable(fashion-mnist cpu_model.cpp main.cpp network.cpp options.cpp)
target_link_libraries(fashion-mnist PRIVATE rankwise::comm)
set_source_files_properties(cpu_model.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(RANKWISE_HAS_CUDA)
  # The CUDA runtime is linked statically, so the same program runs where there is no GPU.
  target_sources(fashion-mnist PRIVATE cuda_model.cu)
  target_include_directories(fashion-mnist SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
else()
  target_sources(fashion-mnist PRIVATE no_cuda_model.cpp)
endif()
