// UTF-8: validation, encoding, and repair of a byte stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace culet {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class Status : uint8_t { kValid, kInvalid, kIncomplete };

  char32_t code;  // U+FFFD unless valid.
  // Bytes read, at least one. For a bad sequence, the longest start of a good one: Unicode
  // recommends one U+FFFD for each such "maximal subpart".
  uint8_t length;
  Status status;

  bool valid() const { return status == Status::kValid; }
};

// Reads the first character of `bytes`, which must not be empty.
Utf8Character ReadUtf8(std::string_view bytes);

// `code` must be a Unicode scalar value.
void AppendUtf8(char32_t code, std::string& text);

// The offset of the first bad sequence, or npos.
size_t FindInvalidUtf8(std::string_view bytes);

inline bool IsValidUtf8(std::string_view bytes) {
  return FindInvalidUtf8(bytes) == std::string_view::npos;
}

// Replaces each bad sequence with U+FFFD.
std::string RepairUtf8(std::string_view bytes);

// RepairUtf8 for bytes that arrive in pieces. The joined output does not depend on the cuts.
class Utf8Decoder {
 public:
  // Returns whole characters, and holds back a sequence that later bytes may complete.
  std::string Push(std::string_view bytes);
  // Gives up on what was held back. The decoder can then be used again.
  std::string Finish();

 private:
  std::string held_;
};

}  // namespace culet
