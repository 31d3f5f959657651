// Text files as people save them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace culet {

// A 256k-token prompt is about 1 MiB, and the largest tokenizer.json 32 MiB.
inline constexpr size_t kMaxTextFileBytes = size_t{256} << 20;

// Returns valid UTF-8 with LF line ends and no byte-order mark. Reads UTF-8, UTF-16 (with or
// without a mark) and UTF-32 (with one); other text is read as Windows-1252, with a warning.
// Binary data is refused. `source` names the input in messages.
std::string DecodeText(std::string_view bytes, std::string_view source);

// Reads a file or a pipe ("/dev/stdin") of at most kMaxTextFileBytes, through DecodeText.
std::string ReadTextFile(const std::filesystem::path& path);

}  // namespace culet
