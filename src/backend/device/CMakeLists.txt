# The part of the GPU back end that needs no ggml. It finds the plug-in relative to the program, so
# that an installed tree can be moved.
include(${PROJECT_SOURCE_DIR}/cmake/Ggml.cmake)
culet_library(culet_backend_device backend/device culet_backend_cpu ${CMAKE_DL_LIBS})
file(RELATIVE_PATH installed_plugins ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/culet)
target_compile_definitions(culet_backend_device PRIVATE CULET_PLUGIN_FILE="${CULET_PLUGIN_FILE}"
                           CULET_INSTALLED_PLUGINS="${installed_plugins}"
                           CULET_VERSION="${PROJECT_VERSION}")
if(TARGET culet_ggml)
  add_dependencies(culet_backend_device culet_ggml)
  culet_tests(backend/ggml culet_engine)
endif()
