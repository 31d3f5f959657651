// Names typed by the user or sent by the hub, checked before they become part of a path or a URL.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace culet::hub {

struct ModelName {
  std::string repository;  // org/name
  std::string quant;       // What follows the colon, if anything.
};

std::optional<ModelName> ParseModelName(std::string_view name);

bool IsRepositoryName(std::string_view name);

// A relative path that stays inside the folder it is joined to.
bool IsSafeFileName(std::string_view name);

bool IsSha1(std::string_view text);
bool IsSha256(std::string_view text);

std::string Lower(std::string_view text);

enum class Match : uint8_t { kNone, kVariant, kWord, kFileName };

// Q4_K is a word of "m-Q4_K.gguf", which "m-Q4_K_M.gguf" and "m-UD-Q4_K.gguf" are variants of.
// F16 is nothing to "m-BF16.gguf". Both arguments are in lower case.
Match MatchWord(std::string_view name, std::string_view word);

// The start of a server's text, without the characters that would drive a terminal.
std::string Printable(std::string_view text);

}  // namespace culet::hub
