if(NOT RANKWISE_S3)
  return()
endif()

# Searched for these alone, because it may hold a zlib, an OpenSSL and a curl of its own.
set(RANKWISE_AWS_PREFIX "" CACHE PATH "Where the AWS SDK for C++ is")
find_path(AWS_INCLUDE_DIR aws/s3/S3Client.h HINTS ${RANKWISE_AWS_PREFIX}/include REQUIRED)
find_library(AWS_S3_LIBRARY aws-cpp-sdk-s3 HINTS ${RANKWISE_AWS_PREFIX}/lib REQUIRED)
find_library(AWS_CORE_LIBRARY aws-cpp-sdk-core HINTS ${RANKWISE_AWS_PREFIX}/lib REQUIRED)
find_library(AWS_CRT_LIBRARY aws-crt-cpp HINTS ${RANKWISE_AWS_PREFIX}/lib REQUIRED)

add_library(rankwise_s3 STATIC aws_client.cpp)
add_library(rankwise::s3 ALIAS rankwise_s3)
target_include_directories(rankwise_s3 SYSTEM PRIVATE ${AWS_INCLUDE_DIR})
target_link_libraries(rankwise_s3 PUBLIC rankwise_runtime
  PRIVATE "$<BUILD_INTERFACE:${AWS_S3_LIBRARY};${AWS_CORE_LIBRARY};${AWS_CRT_LIBRARY}>")
# No program names anything in this library, so the linker must be told to take it. The SDK may need
# a newer libstdc++ than the compiler's, and then has it beside it.
target_link_options(rankwise_s3 INTERFACE
  LINKER:--undefined=rankwise_s3_is_linked LINKER:--allow-shlib-undefined)
