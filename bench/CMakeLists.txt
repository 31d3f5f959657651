# Only the benchmarks need these: cmake --build build --target limits towers speculation
add_executable(limits EXCLUDE_FROM_ALL limits.cc)
target_link_libraries(limits PRIVATE culet_backend_cpu)
add_executable(towers EXCLUDE_FROM_ALL towers.cc)
target_link_libraries(towers PRIVATE culet_engine)
add_executable(speculation EXCLUDE_FROM_ALL speculation.cc)
target_compile_definitions(speculation PRIVATE CULET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(speculation PRIVATE culet_engine)
