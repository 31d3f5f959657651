cmake_minimum_required(VERSION 3.25)
project(culet VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An inference engine for Gemma 4")

option(CULET_BUILD_TESTS "Build the C++ tests" OFF)
option(CULET_WERROR "Treat compiler warnings as errors" OFF)
set(CULET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)
include(GNUInstallDirs)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)

if(CULET_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

culet_module(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PkgConfig::hwloc
             OpenSSL::Crypto)
culet_module(tensor culet_base)
culet_module(hub culet_base CURL::libcurl)
culet_module(text culet_base)
add_subdirectory(src/media)
culet_module(cache culet_base)
culet_module(checkpoint culet_tensor culet_text)
add_subdirectory(src/backend)
culet_module(model culet_checkpoint culet_backend)
culet_module(engine culet_model culet_media culet_cache culet_backend_cpu)
add_subdirectory(src/cli)
add_subdirectory(bench)
