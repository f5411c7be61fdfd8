# A user's project. It gets Rankwise from an installation, or from RANKWISE_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(RANKWISE_SOURCE)
  include(FetchContent)
  FetchContent_Declare(rankwise SOURCE_DIR ${RANKWISE_SOURCE})
  FetchContent_MakeAvailable(rankwise)
else()
  find_package(rankwise ${WANTED_VERSION} REQUIRED COMPONENTS ${WANTED_COMPONENTS})
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE rankwise::runtime)
if(rankwise_comm_FOUND)
  target_link_libraries(train PRIVATE rankwise::comm)
  target_compile_definitions(train PRIVATE WITH_COMM)
endif()

if(rankwise_s3_FOUND)
  add_executable(save save.cpp)
  target_link_libraries(save PRIVATE rankwise::s3)
endif()
