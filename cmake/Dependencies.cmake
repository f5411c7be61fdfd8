# What the runtime and the agent are built from. All are looked for before anything is compiled, so
# that one message names one command.
#
# Not beside the programs on PATH: one header from a conda environment would bring all of its others,
# such as an fmt that does not fit the system's spdlog.
set(use_path ${CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH})
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
find_package(nlohmann_json 3.11 QUIET)
find_package(ZLIB QUIET)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h)
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH ${use_path})

set(debian_packages
  nlohmann_json_FOUND=nlohmann-json3-dev ZLIB_FOUND=zlib1g-dev SPDLOG_INCLUDE_DIR=libspdlog-dev
  UTFCPP_INCLUDE_DIR=libutfcpp-dev RANDOM123_INCLUDE_DIR=librandom123-dev XXHASH_INCLUDE_DIR=libxxhash-dev)
if(RANKWISE_AGENT OR RANKWISE_OPERATOR)
  find_file(CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js)
  list(APPEND debian_packages CHART_JS=libjs-chart.js)
endif()

set(missing "")
foreach(entry IN LISTS debian_packages)
  string(REGEX MATCH "(.*)=(.*)" entry ${entry})
  if(NOT ${CMAKE_MATCH_1})
    string(APPEND missing " ${CMAKE_MATCH_2}")
  endif()
endforeach()
if(missing)
  # An indented line is not wrapped.
  message(FATAL_ERROR "Rankwise needs libraries that this machine lacks. On Debian or Ubuntu, run:\n"
                      "  apt-get install -y${missing}\n"
                      "Elsewhere, install their equivalents, and name their prefix in CMAKE_PREFIX_PATH.")
endif()
