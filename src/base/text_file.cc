#include "base/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"

namespace culet {
namespace {

using namespace std::string_view_literals;

// Signatures of what gets passed for text by mistake.
constexpr std::pair<std::string_view, std::string_view> kBinaryFormats[] = {
    {"%PDF-", "a PDF document"},    {"PK\x03\x04", "a ZIP archive or an office document"},
    {"\x89PNG", "a PNG picture"},   {"\xFF\xD8\xFF", "a JPEG picture"},
    {"\x1F\x8B", "a gzip archive"}, {"GGUF\x03\0"sv, "a GGUF model"},
    {"\177ELF", "a program"},
};

// Bytes 0x80 to 0x9F; the others equal their code point.
constexpr char16_t kWindows1252[] =
    u"\u20AC\uFFFD\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\uFFFD\u017D"
    u"\uFFFD\uFFFD\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\uFFFD"
    u"\u017E\u0178";

struct WideEncoding {
  size_t unit_bytes;
  bool big_endian;
};

// UTF-32 comes first, since its little-endian mark starts with UTF-16's.
constexpr std::pair<std::string_view, WideEncoding> kWideMarks[] = {
    {"\xFF\xFE\0\0"sv, {4, false}},
    {"\0\0\xFE\xFF"sv, {4, true}},
    {"\xFF\xFE", {2, false}},
    {"\xFE\xFF", {2, true}},
};

// Control characters that text hardly holds: all but BEL to CR, ESC and DOS's end of file.
bool IsStrayControl(char byte) {
  const auto code = static_cast<uint8_t>(byte);
  return code < 0x20 && (code < '\a' || code > '\r') && code != 0x1A && code != 0x1B;
}

[[noreturn]] void RefuseBinary(std::string_view source, std::string_view what) {
  Fail("{}: expected text, found {}; give a plain text file", source, what);
}

char32_t ReadUnit(std::string_view bytes, size_t at, WideEncoding encoding) {
  char32_t unit = 0;
  for (size_t i = 0; i < encoding.unit_bytes; ++i) {
    const size_t offset = encoding.big_endian ? i : encoding.unit_bytes - 1 - i;
    unit = unit << 8 | static_cast<uint8_t>(bytes[at + offset]);
  }
  return unit;
}

// Nothing if the bytes are not in that encoding.
std::optional<std::string> DecodeWide(std::string_view bytes, WideEncoding encoding) {
  if (bytes.size() % encoding.unit_bytes != 0) return std::nullopt;
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += encoding.unit_bytes) {
    char32_t code = ReadUnit(bytes, at, encoding);
    if (encoding.unit_bytes == 2 && code >> 10 == 0xD800 >> 10 && at + 2 < bytes.size()) {
      at += 2;
      const char32_t low = ReadUnit(bytes, at, encoding);
      if (low >> 10 != 0xDC00 >> 10) return std::nullopt;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return std::nullopt;
    AppendUtf8(code, text);
  }
  return text;
}

// The high bytes of UTF-16 text take few values (one for each script in use) and the low bytes
// many, so the byte order shows in how often neighbouring units agree in each half.
std::optional<std::string> DecodeUnmarkedUtf16(std::string_view bytes) {
  std::array<size_t, 2> evidence = {};
  for (size_t at = 0; at < bytes.size(); ++at) {
    evidence[at % 2] += (bytes[at] == '\0') + (at >= 2 && bytes[at] == bytes[at - 2]);
  }
  std::optional<std::string> text = DecodeWide(bytes, {2, evidence[0] > evidence[1]});
  if (!text || std::ranges::any_of(*text, IsStrayControl)) return std::nullopt;
  // Random bytes show next to no such order.
  const auto [weak, strong] = std::minmax(evidence[0], evidence[1]);
  if ((strong - weak) * 20 < bytes.size() / 2 || strong == weak) return std::nullopt;
  return text;
}

std::string DecodeWindows1252(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    AppendUtf8(code >= 0x80 && code < 0xA0 ? kWindows1252[code - 0x80] : code, text);
  }
  return text;
}

// Tells UTF-8 with some damage from a one-byte encoding, where good sequences arise only by chance.
bool IsMostlyUtf8(std::string_view bytes) {
  size_t good = 0;
  size_t bad = 0;
  while (!bytes.empty()) {
    const Utf8Character character = ReadUtf8(bytes);
    good += character.valid() && character.length > 1;
    bad += !character.valid();
    bytes.remove_prefix(character.length);
  }
  return good > bad;
}

std::string DecodeNarrow(std::string_view bytes, std::string_view source, bool marked_utf8) {
  const size_t bad = FindInvalidUtf8(bytes);
  if (bad == std::string_view::npos) return std::string(bytes);
  if (static_cast<size_t>(std::ranges::count_if(bytes, IsStrayControl)) * 100 > bytes.size()) {
    RefuseBinary(source, "binary data");
  }
  if (marked_utf8 || IsMostlyUtf8(bytes)) {
    Warn("{}: damaged UTF-8, first at byte {}; such bytes are read as U+FFFD", source, bad);
    return RepairUtf8(bytes);
  }
  Warn(
      "{}: byte {} is not UTF-8, so the text is read as Windows-1252; save it as UTF-8 if that "
      "is wrong",
      source, bad);
  return DecodeWindows1252(bytes);
}

std::string DecodeAnyEncoding(std::string_view bytes, std::string_view source) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return DecodeNarrow(bytes.substr(3), source, true);
  for (const auto& [mark, encoding] : kWideMarks) {
    if (!bytes.starts_with(mark)) continue;
    std::optional<std::string> text = DecodeWide(bytes.substr(mark.size()), encoding);
    if (text) return std::move(*text);
    Fail("{}: starts as UTF-{} but is cut short or damaged; save it again as UTF-8", source,
         encoding.unit_bytes * 8);
  }
  // The high byte of every alphabet up to Thai is zero or a control character.
  if (bytes.find('\0') != std::string_view::npos ||
      static_cast<size_t>(std::ranges::count_if(bytes, IsStrayControl)) * 3 > bytes.size()) {
    if (std::optional<std::string> text = DecodeUnmarkedUtf16(bytes)) return std::move(*text);
    RefuseBinary(source, "binary data");
  }
  return DecodeNarrow(bytes, source, false);
}

void NormalizeLineEnds(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

[[noreturn]] void RefuseSize(std::string_view source) {
  Fail("{}: expected at most {} MiB of text, found more; give a smaller file", source,
       kMaxTextFileBytes >> 20);
}

[[noreturn]] void FailToRead(const std::string& name) {
  Fail("cannot read {}: {}", name, std::generic_category().message(errno));
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string ReadToEnd(std::FILE* file, const std::string& name) {
  constexpr size_t kBlockBytes = size_t{1} << 16;
  std::string bytes;
  while (std::feof(file) == 0) {
    const size_t size = bytes.size();
    bytes.resize(size + kBlockBytes);
    bytes.resize(size + std::fread(bytes.data() + size, 1, kBlockBytes, file));
    if (std::ferror(file) != 0) FailToRead(name);
    if (bytes.size() > kMaxTextFileBytes) RefuseSize(name);
  }
  return bytes;
}

}  // namespace

std::string DecodeText(std::string_view bytes, std::string_view source) {
  for (const auto& [signature, what] : kBinaryFormats) {
    if (bytes.starts_with(signature)) RefuseBinary(source, what);
  }
  std::string text = DecodeAnyEncoding(bytes, source);
  if (text.find('\0') != std::string::npos) RefuseBinary(source, "binary data");
  NormalizeLineEnds(text);
  return text;
}

std::string ReadTextFile(const std::filesystem::path& path) {
  // Opening it anew would fail where it is a socket, and rewind it where it is a file.
  if (path == "/dev/stdin") return DecodeText(ReadToEnd(stdin, "standard input"), "standard input");

  const std::string name = path.string();
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(path, no_size);
  if (!no_size && size > kMaxTextFileBytes) RefuseSize(name);
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(name.c_str(), "rb"));
  if (!file) FailToRead(name);
  return DecodeText(ReadToEnd(file.get(), name), name);
}

}  // namespace culet
