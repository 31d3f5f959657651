# Only the benchmarks need this: cmake --build build --target limits
add_executable(limits EXCLUDE_FROM_ALL limits.cc)
target_link_libraries(limits PRIVATE culet_backend_cpu)
