file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(culet_api SHARED ${sources})
add_library(culet::culet ALIAS culet_api)
target_include_directories(culet_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(culet_api PRIVATE culet_frontend ${CMAKE_DL_LIBS})
set_target_properties(culet_api PROPERTIES OUTPUT_NAME culet EXPORT_NAME culet
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT SKBUILD) # A wheel cannot hold links, and its library has only one user.
  set_target_properties(culet_api PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

file(RELATIVE_PATH programs_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(culet_api PRIVATE CULET_VERSION="${PROJECT_VERSION}"
                           CULET_INSTALLED_PROGRAMS="${programs_from_library}")

# Hidden visibility alone would still export what is instantiated from the standard library.
if(APPLE)
  target_link_options(culet_api PRIVATE "LINKER:-exported_symbol,_culet_*")
else()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(culet_api PRIVATE LINKER:--version-script=${exports})
  set_target_properties(culet_api PROPERTIES LINK_DEPENDS ${exports})
endif()

install(TARGETS culet_api EXPORT culet)
culet_tests(api culet_api Threads::Threads)
