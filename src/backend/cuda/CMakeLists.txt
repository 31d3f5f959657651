# Culet's own back end for NVIDIA GPUs. Clang compiles the kernels to PTX, whichever compiler builds
# the rest, and needs no CUDA toolkit for that. With no such clang the kernels are left out.
option(CULET_CUDA "Build the CUDA kernels if a suitable clang is found" ON)
set(CULET_CUDA_CLANG "" CACHE FILEPATH "The clang for the CUDA kernels. Empty: the first that works")

# Functions are inlined so that their arrays stay in registers, and only loops that ask are unrolled.
set(ptx_flags -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent
    --cuda-gpu-arch=sm_80 --cuda-feature=+ptx78 -std=c++20 -O3 -ffp-contract=off
    -fno-strict-aliasing -fno-verbose-asm -mllvm -inline-threshold=100000
    -mllvm -unroll-runtime=false -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    -I${PROJECT_SOURCE_DIR}/src -S)
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels)

# Clang 15 succeeds too, but writes a version of PTX that lacks some of the kernels' instructions.
function(culet_compiles_kernels result clang)
  execute_process(COMMAND ${clang} ${ptx_flags} ${kernels}/routing.cu -o -
                  RESULT_VARIABLE status OUTPUT_VARIABLE ptx ERROR_QUIET)
  if(NOT status EQUAL 0 OR NOT ptx MATCHES "\n\\.version 7\\.8\n")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

set(clang)
if(CULET_CUDA AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  # The kernels' use of registers is tested with 19.
  set(names clang++-19 clang++ clang++-23 clang++-22 clang++-21 clang++-20 clang++-18 clang++-17
      clang++-16)
  if(CULET_CUDA_CLANG)
    set(names ${CULET_CUDA_CLANG})
  endif()
  unset(clang)
  find_program(clang NAMES ${names} VALIDATOR culet_compiles_kernels NO_CACHE)
  if(NOT clang)
    message(WARNING "No clang here compiles CUDA, so this build has no kernels for NVIDIA GPUs. "
                    "Install clang 16 or later to get them.")
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(STATUS "CULET_CUDA is off, so this build has no kernels for NVIDIA GPUs")
endif()

set(module_lines "")
set(ptx_files)
file(GLOB kernel_headers CONFIGURE_DEPENDS ${kernels}/*.h)

function(culet_add_module name source)
  set(ptx ${PROJECT_BINARY_DIR}/ptx/${name}.ptx)
  add_custom_command(OUTPUT ${ptx} DEPENDS ${source} ${kernel_headers} VERBATIM
                     COMMAND ${clang} ${ptx_flags} ${ARGN} ${source} -o ${ptx}
                     COMMENT "Compiling the CUDA kernels: ${name}")
  set(module_lines "${module_lines}CULET_MODULE(${name}, \"${ptx}\")\n" PARENT_SCOPE)
  set(ptx_files ${ptx_files} ${ptx} PARENT_SCOPE)
endfunction()

if(clang)
  if(CULET_WERROR)
    list(APPEND ptx_flags -Werror)
  endif()
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/ptx)
  file(GLOB sources CONFIGURE_DEPENDS ${kernels}/*.cu)
  list(REMOVE_ITEM sources ${kernels}/products.cu)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    culet_add_module(${name} ${source})
  endforeach()
  # A module for each of CULET_PRODUCT_FAMILIES.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels}/arguments.h)
  file(STRINGS ${kernels}/arguments.h families REGEX "^  X\\(")
  string(REGEX MATCHALL "[A-Z][A-Za-z0-9_]+" families "${families}")
  foreach(family ${families})
    culet_add_module(${family} ${kernels}/products.cu -DCULET_FAMILY=${family})
  endforeach()
endif()
file(CONFIGURE OUTPUT cuda_modules.inc CONTENT "${module_lines}" @ONLY)

culet_library(culet_backend_cuda backend/cuda culet_backend_plan ${CMAKE_DL_LIBS})
target_sources(culet_backend_cuda PRIVATE ${ptx_files})
target_include_directories(culet_backend_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(kernel_code.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            OBJECT_DEPENDS "${ptx_files}")

if(CULET_BUILD_TESTS AND clang)
  add_subdirectory(emulator)
endif()
