#include "base/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"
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

struct MarkedEncoding {
  std::string_view mark;
  const char* name;
};

// UTF-32 comes first, since its little-endian mark starts with UTF-16's. No mark means UTF-8.
constexpr MarkedEncoding kEncodings[] = {
    {"\xFF\xFE\0\0"sv, "UTF-32LE"}, {"\0\0\xFE\xFF"sv, "UTF-32BE"}, {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"},       {"\xEF\xBB\xBF", "UTF-8"},      {"", "UTF-8"},
};

// Control characters that text hardly holds: all but BEL to CR, ESC and DOS's end of file.
bool IsStrayControl(char byte) {
  const auto code = static_cast<uint8_t>(byte);
  return code < 0x20 && (code < '\a' || code > '\r') && code != 0x1A && code != 0x1B;
}

// Stops at the first character that is not valid, and leaves the rest in `bytes`.
std::string ConvertToUtf8(std::string_view& bytes, const char* encoding) {
  std::string text(bytes.size() + bytes.size() / 2, '\0');
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) Fail("iconv cannot read {} here", encoding);
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &left, &out, &room);
  iconv_close(converter);
  bytes.remove_prefix(bytes.size() - left);
  text.resize(text.size() - room);
  return text;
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

std::string DecodeText(std::string_view bytes, std::string_view source, int64_t first_line) {
  for (const auto& [signature, what] : kBinaryFormats) {
    if (!bytes.starts_with(signature)) continue;
    Fail("{}: expected text, found {}; give a plain text file", source, what);
  }
  const MarkedEncoding& encoding = *std::ranges::find_if(
      kEncodings, [&](const MarkedEncoding& one) { return bytes.starts_with(one.mark); });
  bytes.remove_prefix(encoding.mark.size());
  std::string text = ConvertToUtf8(bytes, encoding.name);
  NormalizeLineEnds(text);

  // glibc lets codes past U+10FFFF through. Zeros, or mostly controls, are valid but are no text.
  size_t bad = std::min(FindInvalidUtf8(text), text.find('\0'));
  if (std::ranges::count_if(text, IsStrayControl) * 3 > std::ssize(text)) {
    bad = std::min<size_t>(bad, std::ranges::find_if(text, IsStrayControl) - text.begin());
  }
  if (bytes.empty() && bad == std::string::npos) return text;

  const int64_t line = first_line + std::ranges::count(std::string_view(text).substr(0, bad), '\n');
  if (encoding.mark.empty()) {
    const char byte = bad < text.size() ? text[bad] : bytes[0];
    Fail(
        "{}: line {} is not UTF-8 text: it holds the byte 0x{:02X}; convert it with 'iconv -f "
        "ENCODING -t UTF-8 FILE > NEW', naming the encoding that it was saved in, such as {}",
        source, line, static_cast<uint8_t>(byte),
        IsStrayControl(byte) ? "UTF-16LE, or remove such bytes" : "CP1252 or CP1251");
  }
  Fail(
      "{0}: line {1} is not {2} text, which its byte-order mark promises; save it again, or drop "
      "what is damaged with 'iconv -c -f {2} -t UTF-8 FILE > NEW'",
      source, line, encoding.name);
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
