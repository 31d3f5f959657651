#include "cache/page_file.h"

#include <array>
#include <cstdint>
#include <fstream>
#include <type_traits>

#include "base/output_file.h"

namespace culet {
namespace {

constexpr std::array<char, 8> kMagic = {'C', 'U', 'L', 'E', 'T', '-', 'K', 'V'};
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t kind = 0;
  Digest key{};
  Digest parent{};
  uint32_t tokens = 0;
  uint32_t marks = 0;
};
static_assert(std::has_unique_object_representations_v<Header> &&
              std::has_unique_object_representations_v<PageContent::Mark>);

template <typename T>
std::string_view AsText(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <typename T>
bool ReadInto(std::ifstream& file, std::span<T> values) {
  const auto bytes = static_cast<std::streamsize>(values.size_bytes());
  return file.read(reinterpret_cast<char*>(values.data()), bytes).good();
}

// All that comes before the page's bytes.
std::string Preamble(const PageLabel& label) {
  const Header header = {.kind = static_cast<uint32_t>(label.kind),
                         .key = label.key,
                         .parent = label.parent,
                         .tokens = static_cast<uint32_t>(label.content.tokens.size()),
                         .marks = static_cast<uint32_t>(label.content.marks.size())};
  std::string bytes(AsText(std::span(&header, 1)));
  bytes += AsText(std::span(label.content.tokens));
  bytes += AsText(std::span(label.content.marks));
  return bytes;
}

Digest Checksum(std::string_view preamble, std::span<const std::byte> page) {
  return Hasher().Add(preamble).Add(AsText(page)).Finish();
}

}  // namespace

std::string PageFileName(const PageLabel& label) {
  return Hasher().Add(Preamble(label)).FinishAsHex().append(kPageFileMark);
}

size_t PageFileBytes(const PageLabel& label, size_t page_bytes) {
  return Preamble(label).size() + page_bytes + sizeof(Digest);
}

void WritePageFile(const std::filesystem::path& folder, const PageLabel& label,
                   std::span<const std::byte> page) {
  const std::string preamble = Preamble(label);
  const Digest checksum = Checksum(preamble, page);
  OutputFile file(folder / PageFileName(label), PageFileBytes(label, page.size()),
                  OutputFile::Readers::kOwner);
  file.Write(std::as_bytes(std::span(preamble)));
  file.Write(page);
  file.Write(std::as_bytes(std::span(checksum)));
  file.FinishWithoutSync();
}

std::optional<PageLabel> ReadPageLabel(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  Header header;
  if (!ReadInto(file, std::span(&header, 1)) || header.magic != kMagic ||
      header.version != kVersion || header.kind >= kKvKinds.size() ||
      header.tokens > kPagePositions || header.marks > header.tokens) {
    return std::nullopt;
  }
  PageLabel label = {header.key, kKvKinds[header.kind], header.parent, {}};
  label.content.tokens.resize(header.tokens);
  label.content.marks.resize(header.marks);
  if (!ReadInto(file, std::span(label.content.tokens)) ||
      !ReadInto(file, std::span(label.content.marks)) || path.filename() != PageFileName(label)) {
    return std::nullopt;
  }
  return label;
}

bool ReadPageFile(const std::filesystem::path& folder, const PageLabel& label,
                  std::span<std::byte> page) {
  std::ifstream file(folder / PageFileName(label), std::ios::binary);
  const std::string expected = Preamble(label);
  std::string preamble(expected.size(), '\0');
  Digest checksum;
  return ReadInto(file, std::span<char>(preamble)) && preamble == expected &&
         ReadInto(file, page) && ReadInto(file, std::span<uint8_t>(checksum)) &&
         checksum == Checksum(preamble, page);
}

}  // namespace culet
