find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# rankwise_test(NAME SOURCES file... LIBRARIES target...): a GoogleTest program whose main calls
# rankwise::init, so that it can be its own worker or rank.
function(rankwise_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} rankwise_test_main)
  # The code under test is optimised; the tests themselves compile three times faster without.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  gtest_discover_tests(${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 120)
endfunction()

rankwise_sources(support_sources support)
add_library(rankwise_test_main STATIC ${support_sources})
target_include_directories(rankwise_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankwise_test_main PUBLIC rankwise::runtime GTest::gtest GTest::gmock)

add_subdirectory(unit)
file(GLOB lists CONFIGURE_DEPENDS process/*/CMakeLists.txt bench/*/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(fuzz)
