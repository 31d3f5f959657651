#include "base/side_files.h"

#include <algorithm>
#include <cctype>
#include <span>

namespace culet {
namespace {

using NameWords = std::vector<std::string>;

struct RoleWord {
  std::string_view word;
  FileRole role;
};

constexpr RoleWord kTechnicalWords[] = {{"dflash", FileRole::kOther},
                                        {"dspark", FileRole::kOther},
                                        {"eagle3", FileRole::kOther},
                                        {"mtp", FileRole::kDrafter}};

// A fine-tune may have one of these in its own name, and then has it in all its files.
constexpr RoleWord kEverydayWords[] = {
    {"eagle", FileRole::kOther},      {"medusa", FileRole::kOther},
    {"speculator", FileRole::kOther}, {"lora", FileRole::kOther},
    {"qlora", FileRole::kOther},      {"adapter", FileRole::kOther},
    {"vocab", FileRole::kOther},      {"tokenizer", FileRole::kOther},
    {"projector", FileRole::kOther},  {"assistant", FileRole::kDrafter},
    {"draft", FileRole::kDrafter},    {"drafter", FileRole::kDrafter}};

// In lower case, and cut at all but letters and digits.
NameWords WordsOfName(std::string_view name) {
  NameWords words(1);
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

std::string FirstWordOfFile(std::string_view name) {
  return WordsOfName(name.substr(name.rfind('/') + 1)).front();
}

bool HasWord(const NameWords& words, std::string_view word) {
  return std::ranges::count(words, word) > 0;
}

// The "q4" of Q4_K_M, "iq4", "bf16", "mxfp4".
bool IsNumberFormat(std::string_view word) {
  const size_t digits = word.find_first_of("0123456789");
  constexpr std::string_view kStarts[] = {"q", "iq", "f", "bf", "fp", "mxfp", "nvfp"};
  return digits != word.npos && std::ranges::count(kStarts, word.substr(0, digits)) > 0;
}

// kModel if the name alone does not tell.
FileRole CertainRole(std::string_view name, const NameWords& words) {
  const auto is_mmproj = [](const std::string& word) { return word.find("mmproj") != word.npos; };
  if (std::ranges::any_of(words, is_mmproj)) return FileRole::kProjector;
  for (const auto& [word, role] : kTechnicalWords) {
    if (HasWord(words, word)) return role;
  }
  // "m-Q4_K_M-imatrix.gguf" is a model that was quantised with one.
  const bool is_matrix = FirstWordOfFile(name) == "imatrix" ||
                         (HasWord(words, "imatrix") && std::ranges::none_of(words, IsNumberFormat));
  return is_matrix || IsAdapterName(name) ? FileRole::kOther : FileRole::kModel;
}

FileRole RoleAmong(const NameWords& words, std::span<const NameWords> candidates) {
  if (HasWord(words, "merged")) return FileRole::kModel;  // With its adapter.
  for (const RoleWord& sign : kEverydayWords) {
    const auto has_sign = [&](const NameWords& other) { return HasWord(other, sign.word); };
    if (has_sign(words) && !std::ranges::all_of(candidates, has_sign)) return sign.role;
  }
  return FileRole::kModel;
}

}  // namespace

std::vector<FileRole> RolesOfFiles(const std::vector<std::string>& names) {
  std::vector<FileRole> roles;
  std::vector<NameWords> candidates;
  for (const std::string& name : names) {
    const NameWords words = WordsOfName(name);
    if (roles.emplace_back(CertainRole(name, words)) == FileRole::kModel) {
      candidates.push_back(words);
    }
  }
  auto words = candidates.begin();
  for (FileRole& role : roles) {
    if (role == FileRole::kModel) role = RoleAmong(*words++, candidates);
  }
  return roles;
}

bool IsAdapterName(std::string_view name) {
  return FirstWordOfFile(name) == "adapter" || HasWord(WordsOfName(name), "adapters");
}

}  // namespace culet
