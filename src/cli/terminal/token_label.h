#pragma once

#include <string>

#include "text/tokenizer/tokenizer.h"

namespace culet {

// A token for a listing, on one line: a control token's name, else its text in quotes. With no
// tokenizer, its id.
std::string TokenLabel(const Tokenizer* tokenizer, TokenId token);

}  // namespace culet
