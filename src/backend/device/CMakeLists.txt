# Choosing a GPU, splitting a model, and the host's side of the ggml plug-in. It finds the plug-in
# relative to the program, so that an installed tree can be moved.
include(${PROJECT_SOURCE_DIR}/cmake/Ggml.cmake)
culet_library(culet_backend_device backend/device culet_backend_cpu culet_backend_cuda ${CMAKE_DL_LIBS})
file(RELATIVE_PATH installed_plugins ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/culet)
target_compile_definitions(culet_backend_device PRIVATE CULET_PLUGIN_FILE="${CULET_PLUGIN_FILE}"
                           CULET_INSTALLED_PLUGINS="${installed_plugins}"
                           CULET_VERSION="${PROJECT_VERSION}")
if(TARGET culet_ggml)
  add_dependencies(culet_backend_device culet_ggml)
  culet_tests(backend/ggml culet_engine)
endif()
if(TARGET culet_cuda_emulator)
  set(CULET_TEST_PREFIX Cuda.)
  culet_tests(backend/cuda culet_engine)
  add_dependencies(backend_cuda_test culet_cuda_emulator)
endif()

culet_shared_tests(backend/device culet_engine -O0 backend_ggml_test backend_cuda_test)
culet_shared_tests(backend/operations culet_backend -O1 backend_cpu_test backend_cuda_test)

if(TARGET backend_ggml_test)
  add_library(pretend_gpu MODULE ${PROJECT_SOURCE_DIR}/tests/backend/ggml/pretend_gpu/plugin.cc)
  set_target_properties(pretend_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(pretend_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src
                             ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(pretend_gpu PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_link_libraries(pretend_gpu PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
endif()
