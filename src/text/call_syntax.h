// Reads a tool call in Gemma 4's notation: call:NAME{key:value,...}.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/reply_parser.h"

namespace culet {

// Stands for the quote token in a call's text, which is otherwise UTF-8 and so never holds it.
inline constexpr char kQuoteByte = '\xFF';

// Reads one call from the start of `text` and removes it, or returns nothing and leaves `text` be.
// Also accepts what the models write by mistake: no "call", a prefix before a declared name, round
// brackets, "=", and bare, single-quoted or double-quoted strings.
std::optional<ParsedCall> TakeCall(std::string_view& text, std::span<const std::string> declared);

}  // namespace culet
