find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(culet ${sources})
target_include_directories(culet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(culet PRIVATE culet_server culet_hub CLI11::CLI11 PkgConfig::libedit)

# Parsing takes microseconds however it is compiled, and CLI11 is slow to optimise.
set_source_files_properties(command_line.cc PROPERTIES
                            COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE"
                            COMPILE_DEFINITIONS CULET_VERSION="${PROJECT_VERSION}")

# The binary looks for the sample at one path relative to itself, so an installed tree can be moved.
# A build folder has a link to the checkout's sample instead.
set(sample_destination ${CMAKE_INSTALL_DATADIR}/culet/sample)
file(RELATIVE_PATH installed_sample ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_DATADIR}/culet/sample)
set_source_files_properties(model_path.cc PROPERTIES
                            COMPILE_DEFINITIONS CULET_INSTALLED_SAMPLE="${installed_sample}")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/sample ${PROJECT_BINARY_DIR}/culet-sample SYMBOLIC)

install(TARGETS culet)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/sample/ DESTINATION ${sample_destination})
