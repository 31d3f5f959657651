#include "checkpoint/files/model_file.h"

#include <algorithm>
#include <cctype>
#include <system_error>

namespace culet {
namespace {

constexpr size_t kMaxExcerptBytes = 120;

bool IsWebPage(std::string_view text) {
  std::string start(text.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (char& letter : start) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml");
}

// 0 unless `digits` are digits.
int ParseDigits(std::string_view digits) {
  int number = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9') return 0;
    number = number * 10 + (digit - '0');
  }
  return number;
}

}  // namespace

std::shared_ptr<const MappedFile> OpenModelFile(const std::filesystem::path& path) {
  auto file = std::make_shared<const MappedFile>(path);
  const std::string_view text = file->text();
  if (text.empty()) Fail("{} is empty: download it again", path.string());
  if (text.starts_with("version https://git-lfs")) {
    Fail("{} is a Git LFS pointer, not the file itself: run `git lfs pull` in its folder",
         path.string());
  }
  if (IsWebPage(text)) {
    Fail(
        "{} is a web page (HTML), not a model's file: download it again, from its /resolve/ "
        "address and with an access token if the model needs one",
        path.string());
  }
  return file;
}

bool IsPresent(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string LowerName(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return name;
}

std::vector<std::filesystem::path> FilesEndingIn(const std::filesystem::path& folder,
                                                 std::string_view extension) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = LowerName(entry->path());
    if (name.ends_with(extension) && !name.starts_with('.')) files.push_back(entry->path());
  }
  if (error) Fail("cannot list {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

bool IsProjectorName(const std::filesystem::path& path) {
  return LowerName(path).find("mmproj") != std::string::npos;
}

std::string Excerpt(std::string_view text) {
  std::string excerpt(text.substr(0, kMaxExcerptBytes));
  std::ranges::replace_if(
      excerpt, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return text.size() > kMaxExcerptBytes ? excerpt + "..." : excerpt;
}

std::optional<PartName> PartName::Parse(const std::filesystem::path& path) {
  constexpr std::string_view kExample = "-00002-of-00005";
  const std::string stem = path.stem().string();
  if (stem.size() < kExample.size()) return std::nullopt;
  const std::string_view tail = std::string_view(stem).substr(stem.size() - kExample.size());
  if (tail[0] != '-' || tail.substr(6, 4) != "-of-") return std::nullopt;
  PartName name = {stem.substr(0, stem.size() - tail.size()), ParseDigits(tail.substr(1, 5)),
                   ParseDigits(tail.substr(10)), path.extension().string()};
  if (name.number == 0 || name.number > name.count) return std::nullopt;
  return name;
}

std::string PartName::WithNumber(int part) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, part, count, extension);
}

}  // namespace culet
