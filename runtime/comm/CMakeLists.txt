if(NOT RANKWISE_COMM)
  return()
endif()

find_path(GLOO_INCLUDE_DIR gloo/allreduce.h REQUIRED)
find_library(GLOO_LIBRARY gloo REQUIRED)

# A library of its own, because libtorch exports many of Gloo's symbols too.
add_library(rankwise_comm STATIC call.cpp communicator.cpp gloo.cpp reduction.cpp)
add_library(rankwise::comm ALIAS rankwise_comm)
target_include_directories(rankwise_comm SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
target_link_libraries(rankwise_comm PUBLIC rankwise_runtime
  PRIVATE $<BUILD_INTERFACE:${GLOO_LIBRARY}> ${CMAKE_DL_LIBS})
set_source_files_properties(reduction.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(RANKWISE_HAS_CUDA)
  # Only headers: the driver and NCCL are loaded when they are first used.
  target_sources(rankwise_comm PRIVATE nccl/backend.cpp nccl/library.cpp nccl/watched_comm.cpp)
  target_include_directories(rankwise_comm SYSTEM
    PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  cmake_path(GET NCCL_LIBRARY PARENT_PATH nccl_folder)
  set_source_files_properties(nccl/library.cpp
    PROPERTIES COMPILE_DEFINITIONS RANKWISE_NCCL_FOLDER="${nccl_folder}")
else()
  target_sources(rankwise_comm PRIVATE nccl/absent.cpp)
endif()
