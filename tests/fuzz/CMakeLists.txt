# The fuzzer needs clang. scripts/fuzz also builds the libraries with coverage and sanitizers.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(culet_fuzz ${sources})
target_include_directories(culet_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(culet_fuzz PRIVATE CULET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(culet_fuzz PRIVATE culet_server)
target_link_options(culet_fuzz PRIVATE -fsanitize=fuzzer)
