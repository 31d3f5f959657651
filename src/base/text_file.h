// Text files as people save them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace culet {

// A 256k-token prompt is about 1 MiB, and the largest tokenizer.json 32 MiB.
inline constexpr size_t kMaxTextFileBytes = size_t{256} << 20;

// Returns valid UTF-8 with LF line ends and no byte-order mark. Reads UTF-8, and UTF-16 or UTF-32
// that starts with a mark. All else is refused, since other encodings cannot be told apart.
// Messages name the input `source`, and count its lines from `first_line`.
std::string DecodeText(std::string_view bytes, std::string_view source, int64_t first_line = 1);

// Reads a file or a pipe ("/dev/stdin") of at most kMaxTextFileBytes, through DecodeText.
std::string ReadTextFile(const std::filesystem::path& path);

}  // namespace culet
