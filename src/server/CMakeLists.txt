find_path(CULET_BOOST_INCLUDE boost/beast/http/parser.hpp REQUIRED)

culet_module(server culet_frontend CURL::libcurl)
target_include_directories(culet_server SYSTEM PRIVATE ${CULET_BOOST_INCLUDE})
add_subdirectory(page)

# A request spends microseconds here, and Asio and JSON are slow to optimise.
target_compile_options(culet_server PRIVATE -O1)
set_source_files_properties(openapi.cc PROPERTIES
                            COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE"
                            COMPILE_DEFINITIONS CULET_VERSION="${PROJECT_VERSION}")
