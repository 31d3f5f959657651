culet_module(backend culet_tensor)
culet_module(backend/cpu culet_backend)

# culet_instruction_set(FOLDER [FLAG...]): only this one file may use the set's instructions.
function(culet_instruction_set folder)
  target_sources(culet_backend_cpu PRIVATE cpu/${folder}/kernels.cc)
  # GCC 12 takes the deliberately undefined vectors in its own intrinsics for uninitialised ones.
  set(quiet $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  set_source_files_properties(cpu/${folder}/kernels.cc PROPERTIES COMPILE_OPTIONS "${ARGN};${quiet}")
endfunction()

culet_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  culet_instruction_set(avx2 ${avx2})
  culet_instruction_set(avxvnni ${avx2} -mavxvnni)
  culet_instruction_set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  culet_instruction_set(neon -march=armv8.2-a+dotprod)
  culet_instruction_set(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
endif()

# Only its test links this back end, which shows that a program can run as a device's graph.
set(CULET_GGML_PREFIX "" CACHE PATH "An environment with conda-forge's llama.cpp, for the tests")
if(CULET_BUILD_TESTS AND CULET_GGML_PREFIX)
  include(${PROJECT_SOURCE_DIR}/cmake/Ggml.cmake)
  culet_library(culet_backend_ggml backend/ggml culet_backend culet_ggml_libraries)
  culet_tests(backend/ggml culet_backend_ggml culet_backend_cpu culet_model)
endif()
