# A stand-in for libcuda that runs the kernels' sources on the CPU.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64")
  return()
endif()

# Sanitizers and branch protection cannot follow its switches of stack.
set(options -O2 -fno-sanitize=all -fno-strict-aliasing -ffp-contract=off -fno-stack-protector)
if(CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  list(APPEND options -mavx2 -mfma -mf16c -mno-avx512f -fcf-protection=none)
else()
  list(APPEND options -march=armv8-a -mbranch-protection=none)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(culet_cuda_emulator_core OBJECT ${sources})
target_include_directories(culet_cuda_emulator_core PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_options(culet_cuda_emulator_core PUBLIC ${options})

# culet_emulator(TARGET FOLDER): the emulator, with the kernels in FOLDER.
function(culet_emulator target folder)
  file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cu)
  # A misaligned access faults on a GPU. clang checks a struct only where a reference is bound to it
  # or a member is used, so kernels should reach vectors through references.
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                              "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
  add_library(${target} MODULE ${kernels})
  string(REPLACE "_" "-" name ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} UNITY_BUILD OFF
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${target} PRIVATE culet_cuda_emulator_core Threads::Threads)
  # It keeps its counts when closed, and never binds to a sanitized host's copy of a template.
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:-z,nodelete,-z,defs,-Bsymbolic)
endfunction()

culet_emulator(culet_cuda_emulator src/backend/cuda/kernels)

if(CULET_BUILD_TESTS)
  culet_emulator(culet_cuda_emulator_for_its_tests tests/backend/cuda/emulator)
  culet_tests(backend/cuda/emulator ${CMAKE_DL_LIBS} Threads::Threads)
  target_include_directories(backend_cuda_emulator_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(backend_cuda_emulator_test PRIVATE
                             CULET_EMULATOR_FILE="$<TARGET_FILE:culet_cuda_emulator_for_its_tests>")
  add_dependencies(backend_cuda_emulator_test culet_cuda_emulator_for_its_tests)
endif()
