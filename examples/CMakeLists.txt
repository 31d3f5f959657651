# Builds against an installed Culet: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(culet_examples C CXX)

find_package(culet 0.1 REQUIRED)

add_executable(ask ask.c)
target_link_libraries(ask PRIVATE culet::culet)

add_executable(describe describe.cc)
target_compile_features(describe PRIVATE cxx_std_17)
target_link_libraries(describe PRIVATE culet::culet)
