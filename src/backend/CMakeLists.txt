culet_module(backend culet_tensor)
culet_module(backend/plan culet_backend)
culet_module(backend/cpu culet_backend_plan)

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
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  culet_instruction_set(avx512bw ${avx512})
  culet_instruction_set(avx512 ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  culet_instruction_set(neon -march=armv8.2-a+dotprod)
  culet_instruction_set(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
endif()
