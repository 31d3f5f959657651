// Bodies of the type multipart/form-data (RFC 7578).
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace culet::server {

inline constexpr size_t kMaxFormParts = 64;

struct FormPart {
  std::string name;
  std::string_view content;  // Within the body.
};

// `content_type` is the header's value. Throws if either is malformed.
std::vector<FormPart> ParseForm(std::string_view content_type, std::string_view body);

}  // namespace culet::server
