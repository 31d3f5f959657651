#include "text/chat/chat.h"

#include <utility>

#include "base/error.h"
#include "text/chat/chat_formats.h"
#include "text/special_tokens.h"
#include "text/unicode.h"

namespace culet {
namespace {

void RefuseMedia(const ChatRequest& request) {
  for (size_t i = 0; i < request.messages.size(); ++i) {
    const std::vector<ContentPart>& parts = request.messages[i].parts;
    for (size_t j = 0; j < parts.size(); ++j) {
      if (parts[j].kind != ContentPart::Kind::kText) {
        Fail("messages[{}].content[{}]: expected text, found media", i, j);
      }
    }
  }
}

}  // namespace

ChatMessage TextMessage(std::string role, std::string text) {
  return {.role = std::move(role), .parts = {{ContentPart::Kind::kText, std::move(text)}}};
}

std::vector<PromptPiece> RenderChat(const ChatRequest& request, ChatFormat format) {
  return format == ChatFormat::kGemma3 ? RenderGemma3Chat(request)
                                       : RenderGemma4Chat(request, format);
}

TokenId ControlToken(const Tokenizer& tokenizer, std::string_view name) {
  if (const std::optional<TokenId> id = tokenizer.Find(name)) return *id;
  Fail(
      "the chat format needs the token {}, which this model's vocabulary lacks; give a raw prompt "
      "({}) instead",
      name, Spell("raw"));
}

std::vector<TokenId> EncodeChat(const Tokenizer& tokenizer, const ChatRequest& request,
                                ChatFormat format) {
  RefuseMedia(request);
  std::vector<TokenId> tokens;
  for (const PromptPiece& piece : RenderChat(request, format)) {
    if (piece.kind == PromptPiece::Kind::kText) {
      const std::vector<TokenId> encoded = tokenizer.Encode(piece.text);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
    } else {
      tokens.push_back(ControlToken(tokenizer, piece.text));
    }
  }
  return tokens;
}

// Google's own templates differ by date and are edited by converters, so a hash would not do.
bool IsForeignTemplate(std::string_view chat_template, ChatFormat format) {
  const std::string_view opener =
      format == ChatFormat::kGemma3 ? special::kStartOfTurn : special::kTurnOpen;
  return !TrimSpace(chat_template).empty() && chat_template.find(opener) == std::string_view::npos;
}

}  // namespace culet
