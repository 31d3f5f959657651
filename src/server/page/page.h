// The chat page's sources, which CMake copies from page/ into a generated file.
#pragma once

#include <string_view>

namespace culet::server {

extern const std::string_view kPageHtml;  // Its style and script elements are empty.
extern const std::string_view kPageStyle;
extern const std::string_view kPageScript;

}  // namespace culet::server
