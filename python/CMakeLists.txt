find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_UNITY_BUILD OFF) # nanobind's sources are not written for it.
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cc)
target_link_libraries(_native PRIVATE culet_api)
if(TARGET nanobind-static) # Its warnings are not ours to fix.
  target_compile_options(nanobind-static PRIVATE -w)
endif()

if(SKBUILD)
  # The package's folder is the prefix, and so holds bin/, lib/ and share/.
  set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  set_target_properties(_native PROPERTIES INSTALL_RPATH ${origin}/${CMAKE_INSTALL_LIBDIR})
  install(TARGETS _native DESTINATION .)
  return()
endif()

# In a build folder the package is made of links, for PYTHONPATH=build/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/culet)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/culet ${package}/bin/culet SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS culet/*.py culet/*.pyi culet/py.typed)
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
