// Splits the tokens of a reply into reasoning, text and tool calls, as they arrive.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/call_hints.h"
#include "text/tokenizer/tokenizer.h"

namespace culet {

struct ParsedCall {
  std::string name;
  std::string arguments;  // A JSON object, once it is complete.
  bool complete = false;
};

class ReplyParser {
 public:
  // More of calls()[index]. Only a call's first piece has its name.
  struct CallPiece {
    int index = 0;
    std::string name;
    std::string arguments;
  };

  // What became ready to show; always valid UTF-8.
  struct Output {
    std::string reasoning;
    std::string text;
    std::vector<CallPiece> calls;
  };

  // `prompt` says whether the reply starts inside a thought, and which tools are declared unless
  // `hints` do. With `raw`, every token is decoded into `text` and nothing is interpreted. Keeps no
  // reference.
  ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt, bool raw,
              const CallHints* hints = nullptr);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // The stop token that ends the reply is not pushed. A call that cannot be read comes out as text.
  Output Push(TokenId token);
  // Releases whatever was held back.
  Output Finish();

  // All whose arguments have begun.
  const std::vector<ParsedCall>& calls() const;
  int complete_calls() const;
  // Whether some call has ended and could not be read.
  bool lost_a_call() const;

  // From a channel's opener to its end; and the same once its label has passed.
  bool in_channel() const;
  bool in_thought() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet
