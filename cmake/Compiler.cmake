set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The same objects go into the command and the shared library. Hidden, they call each other directly.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Most of a file's compile time goes to headers, so a folder is compiled as one unit. Names in
# anonymous namespaces must therefore differ within a folder.
option(CMAKE_UNITY_BUILD "Compile each folder as one unit; OFF rebuilds faster after an edit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CULET_CCACHE ccache)
if(CULET_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CULET_CCACHE})
endif()

# A contracted multiply-add rounds differently, and compilers contract one loop but not its twin:
# logits would then depend on the chunk size.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-subobject-linkage) # It takes every included source for a header.
endif()
if(CULET_WERROR)
  add_compile_options(-Werror)
endif()

if(CULET_SANITIZE)
  add_compile_options(-fsanitize=${CULET_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  add_compile_definitions(CULET_SANITIZED)
  add_link_options(-fsanitize=${CULET_SANITIZE})
endif()
