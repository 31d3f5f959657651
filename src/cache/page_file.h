// One page as a file: a header, the page's content, its bytes, and the SHA-256 of all those.
// Numbers are in the machine's order, like the page's own.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cache/page_content.h"

namespace culet {

// In the name of every such file, whole or not.
inline constexpr std::string_view kPageFileMark = ".culet-kv";

struct PageLabel {
  Digest key{};  // Of the model and the arithmetic that made it.
  KvKind kind = KvKind::kGlobal;
  Digest parent{};
  PageContent content;
};

std::string PageFileName(const PageLabel& label);
size_t PageFileBytes(const PageLabel& label, size_t page_bytes);

// Only its owner may read the file. Throws if writing fails.
void WritePageFile(const std::filesystem::path& folder, const PageLabel& label,
                   std::span<const std::byte> page);
// Reads only the start. Nothing if the file is of another version, or its name does not agree.
std::optional<PageLabel> ReadPageLabel(const std::filesystem::path& path);
// False unless the file is there, undamaged, and of this label and size.
bool ReadPageFile(const std::filesystem::path& folder, const PageLabel& label,
                  std::span<std::byte> page);

}  // namespace culet
