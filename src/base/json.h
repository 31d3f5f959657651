// Reading and writing JSON. Objects keep the order of their keys. This header is slow to compile:
// other headers should include <nlohmann/json_fwd.hpp> and write nlohmann::ordered_json.
#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace culet {

// Looking up a key takes time linear in the object's size: iterate over large objects instead.
using Json = nlohmann::ordered_json;

// Copying, printing and walking a value all recurse.
inline constexpr size_t kMaxJsonDepth = 128;

// Parses UTF-8 in linear time. Of equal keys the last one wins, and half a surrogate pair becomes
// U+FFFD. Errors name `source` and the line.
Json ParseJson(std::string_view text, std::string_view source);

// Accepts the encodings that ReadTextFile does.
Json ReadJsonFile(const std::filesystem::path& path);

// One line, with U+FFFD in place of bytes that are not UTF-8.
std::string DumpJson(const Json& value);

}  // namespace culet
