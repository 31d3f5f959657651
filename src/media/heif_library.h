// libheif, loaded when a file first needs it, since it brings several large codecs with it.
#pragma once

#include <libheif/heif.h>

namespace culet {

// clang-format off
#define CULET_HEIF_FUNCTIONS(F) \
  F(heif_init) F(heif_context_alloc) F(heif_context_free) \
  F(heif_context_get_primary_image_handle) \
  F(heif_context_read_from_memory_without_copy) F(heif_context_set_max_decoding_threads) \
  F(heif_decode_image) F(heif_decoding_options_alloc) F(heif_decoding_options_free) \
  F(heif_image_get_bits_per_pixel_range) F(heif_image_get_chroma_format) \
  F(heif_image_get_colorspace) F(heif_image_get_height) F(heif_image_get_nclx_color_profile) \
  F(heif_image_get_plane_readonly) F(heif_image_get_width) F(heif_image_has_channel) \
  F(heif_image_release) F(heif_image_handle_get_nclx_color_profile) \
  F(heif_image_handle_get_raw_color_profile) F(heif_image_handle_get_raw_color_profile_size) \
  F(heif_image_handle_is_premultiplied_alpha) F(heif_image_handle_release) \
  F(heif_nclx_color_profile_free)
// clang-format on

struct HeifLibrary {
#define CULET_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  CULET_HEIF_FUNCTIONS(CULET_DECLARE)
#undef CULET_DECLARE
};

// Fails, saying how to install it, unless it is there.
const HeifLibrary& Heif();

}  // namespace culet
