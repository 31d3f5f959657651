# The decoders that Pillow has, and so the reference.
pkg_check_modules(pictures REQUIRED IMPORTED_TARGET libjpeg libtiff-4>=4.5 libwebpdemux)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(ffmpeg REQUIRED libavformat>=59.27 libavcodec libavutil libswscale libswresample)

culet_module(media culet_base PkgConfig::pictures ${CMAKE_DL_LIBS})
target_link_libraries(culet_media PRIVATE PkgConfig::exif)

# FFmpeg is not linked, but loaded when a file first needs it: see ffmpeg.h.
target_include_directories(culet_media SYSTEM PRIVATE ${ffmpeg_INCLUDE_DIRS})
culet_lasting_path(ffmpeg_folder "${ffmpeg_libavutil_LIBDIR}")
set_source_files_properties(ffmpeg.cc PROPERTIES
                            COMPILE_DEFINITIONS CULET_FFMPEG_FOLDER="${ffmpeg_folder}")
