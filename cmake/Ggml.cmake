# Finds ggml, in CULET_GGML_PREFIX or else on the system, and if it will do builds the GPU plug-in.
set(CULET_GGML_PREFIX "" CACHE PATH "Where ggml's include/ and lib/ are. Empty: on the system")
option(CULET_GPU "Build the GPU plug-in if ggml is found" ON)
set(CULET_PLUGIN_FILE libculet-ggml${CMAKE_SHARED_MODULE_SUFFIX})
set(CULET_PLUGIN_DESTINATION ${CMAKE_INSTALL_LIBDIR}/culet)

function(culet_add_plugin)
  set(where)
  if(CULET_GGML_PREFIX)
    set(where PATHS ${CULET_GGML_PREFIX} PATH_SUFFIXES include lib lib64 NO_DEFAULT_PATH)
  endif()
  find_path(ggml_include ggml-backend.h ${where} NO_CACHE)
  find_library(ggml_library ggml ${where} NO_CACHE)
  find_library(ggml_base_library ggml-base ${where} NO_CACHE)
  if(NOT ggml_include OR NOT ggml_library OR NOT ggml_base_library)
    if(CULET_GGML_PREFIX)
      message(FATAL_ERROR "CULET_GGML_PREFIX is ${CULET_GGML_PREFIX}, which lacks ggml's headers "
                          "or libraries; it should hold include/ggml.h and lib/libggml, or be empty")
    endif()
    return()
  endif()

  # Releases have been numbered in several ways, so the headers themselves are asked.
  file(READ ${ggml_include}/ggml.h api)
  file(READ ${ggml_include}/ggml-alloc.h allocator_api)
  if(api MATCHES "GGML_KQ_MASK_PAD" OR NOT api MATCHES "ggml_argsort_top_k"
     OR NOT allocator_api MATCHES "ggml_gallocr_reserve_n_size")
    message(WARNING "The ggml in ${ggml_include} is too old for the GPU plug-in: see docs/gpu.md")
    return()
  endif()

  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/ggml/*.cc)
  add_library(culet_ggml MODULE ${sources} ${PROJECT_SOURCE_DIR}/src/base/spelling.cc)
  set_target_properties(culet_ggml PROPERTIES OUTPUT_NAME culet-ggml
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
  foreach(function prec_set_acc flash_attn_ext_rows)
    if(api MATCHES "ggml_${function}\\(")
      string(TOUPPER ${function} name)
      target_compile_definitions(culet_ggml PRIVATE CULET_GGML_HAS_${name})
    endif()
  endforeach()

  # Where a build that keeps its back ends as modules has them.
  get_filename_component(backend_folder ${ggml_library} DIRECTORY)
  if(EXISTS ${backend_folder}/cmake/ggml/ggml-config.cmake)
    file(READ ${backend_folder}/cmake/ggml/ggml-config.cmake config)
    if(config MATCHES "set\\(GGML_BACKEND_DIR \"(/[^\"]+)\"\\)")
      set(backend_folder ${CMAKE_MATCH_1})
    elseif(config MATCHES "set\\(GGML_BACKEND_DL \"ON\"\\)")
      get_filename_component(backend_folder ${ggml_include}/../bin ABSOLUTE)
    endif()
  endif()
  culet_lasting_path(backend_folder "${backend_folder}")
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/backend/ggml/plugin.cc PROPERTIES
                              COMPILE_DEFINITIONS CULET_GGML_BACKEND_DIR="${backend_folder}")

  # A conda environment has other libraries' headers too, which must not shadow the system's. Its
  # libraries are on the plug-in's search path alone.
  file(GLOB headers ${ggml_include}/ggml*.h ${ggml_include}/gguf.h)
  foreach(header ${headers})
    get_filename_component(name ${header} NAME)
    configure_file(${header} ${PROJECT_BINARY_DIR}/ggml/include/${name} COPYONLY)
  endforeach()
  target_include_directories(culet_ggml SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/ggml/include)
  target_include_directories(culet_ggml PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(culet_ggml PRIVATE ${ggml_library} ${ggml_base_library} fmt::fmt)

  # The link path is kept only for folders outside the checkout, and the scripts' ggml is inside it.
  # A plug-in that is tied to one machine's folder has a component that packages leave out.
  set(component)
  if(CULET_GGML_PREFIX)
    get_filename_component(library_folder ${ggml_library} DIRECTORY)
    set_target_properties(culet_ggml PROPERTIES INSTALL_RPATH ${library_folder})
    set(component COMPONENT local)
  endif()
  install(TARGETS culet_ggml DESTINATION ${CULET_PLUGIN_DESTINATION} ${component})
endfunction()

if(CULET_GPU)
  culet_add_plugin()
endif()
if(NOT TARGET culet_ggml) # One from an earlier configuration would still be loaded.
  file(REMOVE ${PROJECT_BINARY_DIR}/${CULET_PLUGIN_FILE})
endif()
