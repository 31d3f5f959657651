# Defines the target culet_ggml_libraries: ggml's core and its CPU device, from CULET_GGML_PREFIX.
#
# A conda environment also has a libstdc++, a libcurl and more of its own, which would shadow the
# system's if its folders were searched. So ggml's files alone are copied out of it.
block()
  set(copy ${PROJECT_BINARY_DIR}/ggml)
  file(GLOB headers ${CULET_GGML_PREFIX}/include/ggml*.h ${CULET_GGML_PREFIX}/include/gguf.h)
  file(COPY ${headers} DESTINATION ${copy}/include)
  add_library(culet_ggml_libraries INTERFACE)
  target_include_directories(culet_ggml_libraries SYSTEM INTERFACE ${copy}/include)

  foreach(name libggml-cpu libggml-base)
    set(library ${CULET_GGML_PREFIX}/lib/${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
    if(NOT EXISTS ${library})
      message(FATAL_ERROR "${library} does not exist: CULET_GGML_PREFIX should name an environment "
                          "that has conda-forge's llama.cpp, or be empty")
    endif()
    if(NOT APPLE) # There a library names the files that it needs, so nothing is shadowed.
      file(COPY ${library} DESTINATION ${copy}/lib FOLLOW_SYMLINK_CHAIN)
      set(library ${copy}/lib/${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
    endif()
    target_link_libraries(culet_ggml_libraries INTERFACE ${library})
  endforeach()
endblock()
