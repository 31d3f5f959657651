# The CPU back end and its tests for 64-bit Arm, cross-built on x86-64 Debian to run under qemu-user.
# A project of its own because it must do without the libraries that have no cross-built package.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(culet_arm LANGUAGES C CXX)

get_filename_component(PROJECT_SOURCE_DIR ../../.. ABSOLUTE)
set(src ${PROJECT_SOURCE_DIR}/src)
set(INSTALL_GTEST OFF CACHE BOOL "")
set(BUILD_GMOCK OFF CACHE BOOL "")
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)

include(${PROJECT_SOURCE_DIR}/cmake/Compiler.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Targets.cmake)

# Only fmt's own headers: the rest of /usr/include is for x86-64.
file(COPY /usr/include/fmt DESTINATION include)
add_library(culet_base STATIC ${src}/base/file_size_limit.cc ${src}/base/log.cc
            ${src}/base/mapped_copy.cc ${src}/base/mapped_file.cc ${src}/base/spelling.cc
            ${src}/base/memory.cc ${src}/base/output_file.cc ${src}/base/thread_pool.cc)
target_include_directories(culet_base PUBLIC ${src})
target_include_directories(culet_base SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/include)
target_compile_definitions(culet_base PUBLIC FMT_HEADER_ONLY)
culet_library(culet_tensor tensor culet_base)
add_subdirectory(${src}/backend backend)

file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/backend/cpu/*.cc
     ${PROJECT_SOURCE_DIR}/tests/backend/operations/*.cc)
add_executable(backend_cpu_test ${tests})
target_include_directories(backend_cpu_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(backend_cpu_test PRIVATE -O1)
target_link_libraries(backend_cpu_test PRIVATE culet_backend_cpu gtest_main)
