// Gemma 3's chat format: turns of the user and the model, with no tools or thoughts.
#include "base/error.h"
#include "text/chat/chat_formats.h"
#include "text/chat/prompt_writer.h"
#include "text/unicode.h"

namespace culet {
namespace {

// There is no system turn: its text opens the first turn of the user.
void WriteSystemText(const ChatMessage& message, PromptWriter& out) {
  for (const ContentPart& part : message.parts) {
    if (part.kind != ContentPart::Kind::kText) {
      Fail("messages[0].content: expected only text in a system message, found media");
    }
    out.Text(part.text).Text("\n\n");
  }
}

void WriteContent(const ChatMessage& message, size_t index, PromptWriter& out) {
  if (!message.tool_calls.empty() || !message.tool_responses.empty()) {
    Fail("messages[{}]: Gemma 3 has no tool calls; use a Gemma 4 model", index);
  }
  for (const ContentPart& part : message.parts) {
    if (part.kind == ContentPart::Kind::kText) {
      out.Text(TrimSpace(part.text));
    } else if (part.kind == ContentPart::Kind::kImage) {
      out.Media(special::kStartOfImage);
    } else {
      Fail("messages[{}].content: Gemma 3 takes no audio, video or documents; use a Gemma 4 model",
           index);
    }
  }
}

}  // namespace

std::vector<PromptPiece> RenderGemma3Chat(const ChatRequest& request) {
  if (request.enable_thinking) Fail("Gemma 3 cannot think; turn that off, or use a Gemma 4 model");
  if (!request.tools.empty()) Fail("tools: Gemma 3 has none; leave them out, or use Gemma 4");
  const std::vector<ChatMessage>& messages = request.messages;
  const size_t first = !messages.empty() && IsSystemMessage(messages[0]) ? 1 : 0;
  if (messages.size() == first) Fail("messages: Gemma 3 expects a user message, found none");

  PromptWriter out;
  out.Control(special::kBos);
  for (size_t i = first; i < messages.size(); ++i) {
    const bool user = (i - first) % 2 == 0;
    if (const std::string_view role = user ? "user" : "assistant"; messages[i].role != role) {
      Fail("messages[{}].role: Gemma 3's turns alternate, so expected \"{}\", found \"{}\"", i,
           role, messages[i].role);
    }
    out.Control(special::kStartOfTurn).Text(user ? "user\n" : "model\n");
    if (first == 1 && i == first) WriteSystemText(messages[0], out);
    if (request.continue_final_message && i + 1 == messages.size()) {
      for (const ContentPart& part : messages[i].parts) out.Text(part.text);
      return out.Take();
    }
    WriteContent(messages[i], i, out);
    out.Control(special::kEndOfTurn).Text("\n");
  }
  if (request.add_generation_prompt) out.Control(special::kStartOfTurn).Text("model\n");
  return out.Take();
}

}  // namespace culet
