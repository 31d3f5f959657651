culet_module(hub culet_base CURL::libcurl)

# The binary looks for the sample at one path relative to itself, so an installed tree can be moved.
# A build folder has a link to the checkout's sample instead.
file(RELATIVE_PATH installed_sample ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_DATADIR}/culet/sample)
set_source_files_properties(locate.cc PROPERTIES
                            COMPILE_DEFINITIONS CULET_INSTALLED_SAMPLE="${installed_sample}")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/sample ${PROJECT_BINARY_DIR}/culet-sample SYMBOLIC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/sample/ DESTINATION ${CMAKE_INSTALL_DATADIR}/culet/sample)
