# Only the benchmarks need these: cmake --build build --target limits towers
add_executable(limits EXCLUDE_FROM_ALL limits.cc)
target_link_libraries(limits PRIVATE culet_backend_cpu)
add_executable(towers EXCLUDE_FROM_ALL towers.cc)
target_link_libraries(towers PRIVATE culet_engine)
