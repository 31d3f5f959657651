// What a client asks for, in no protocol's words, and the one road from there to a Request.
#pragma once

#include <cstdint>
#include <string>

#include "engine/prompt/prompt_builder.h"
#include "engine/request/request.h"
#include "frontend/attached_files.h"
#include "text/chat/chat.h"
#include "text/output_rules.h"

namespace culet {

inline constexpr int kMaxChoices = 128;  // Of one request: `n` times its prompts.

// What a media part may name, besides a data URL.
enum class FileAccess : uint8_t {
  kAnyPath,   // The command line: its user's own files.
  kAttached,  // The library: only what the program has attached.
  kAllowed,   // The server: whatever PromptOptions::open lets through.
};

// All the ways in which routes treat one conversation differently.
struct RoutePolicy {
  FileAccess files = FileAccess::kAttached;
  int max_choices = 1;
  bool refuses_unknown_fields = false;  // Or warns of them.
  bool joins_texts = false;             // Neighbouring text parts become paragraphs.
  bool lowers_output_limit = false;     // To what fits. Or the request is refused.
  bool keeps_cut_calls = false;         // Those in the history whose arguments are not whole JSON.
};

struct Conversation {
  RoutePolicy policy;
  ChatRequest chat;
  AttachedFiles files;
  Request request;  // How to generate. It has no prompt, grammar or callbacks yet.
  OutputRules rules;
  int choices = 1;
  bool stream = false;

  // `source` names the tool's schema in errors.
  void AddTool(Tool tool, bool strict, std::string source);
};

// Decodes the media, and writes the prompt. Any thread may call these three.
PreparedPrompt BuildPrompt(Conversation conversation, const PromptBuilder& builder,
                           PromptOptions options);

// The request with its grammar, but no prompt. Throws FieldError for a schema that cannot be
// enforced or a token id that the vocabulary lacks. The first call for a tokenizer may take a tenth
// of a second.
Request CompileRequest(const Conversation& conversation, const Tokenizer& tokenizer);

// Both of those, and the policy on output limits, for which `options.max_tokens` is the room.
Request PrepareRequest(Conversation conversation, const PromptBuilder& builder,
                       const PromptOptions& options);

}  // namespace culet
