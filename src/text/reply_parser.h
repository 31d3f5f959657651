// Splits the tokens of a reply into reasoning, text and tool calls, as they arrive.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/tokenizer.h"

namespace culet {

struct ParsedCall {
  std::string name;
  std::string arguments;  // A JSON object.
};

class ReplyParser {
 public:
  // What became ready to show; always valid UTF-8.
  struct Output {
    std::string reasoning;
    std::string text;
  };

  // `prompt` says whether the reply starts inside a thought, and which tools are declared. With
  // `raw`, every token is decoded into `text` and nothing is interpreted. Keeps no reference.
  ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt, bool raw);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // The stop token that ends the reply is not pushed. A call that cannot be read comes out as text.
  Output Push(TokenId token);
  // Releases whatever was held back.
  Output Finish();

  const std::vector<ParsedCall>& calls() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet
