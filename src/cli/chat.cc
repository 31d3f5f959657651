#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/line_reader.h"
#include "cli/model_path.h"
#include "cli/prompt.h"
#include "cli/reply.h"
#include "cli/terminal.h"

namespace culet {
namespace {

constexpr std::string_view kFence = R"(""")";
constexpr std::string_view kHelp = R"(/help    Show this
/clear   Forget the conversation
/think   Switch reasoning; also /think on, /think off
/exit    Leave; so does Ctrl-D
Ctrl-C   Stop a reply, or drop what you have typed

For several lines, paste them, end each with \, or put them between """ and """.
)";

// Joins lines that end in a backslash or lie between fences. Ctrl-C drops all of them.
InputLine ReadMessage(LineReader& reader) {
  InputLine message = reader.Read("> ");
  std::string& text = message.text;
  const bool fenced = text.starts_with(kFence);
  if (fenced) text.erase(0, kFence.size());
  while (fenced ? !text.ends_with(kFence) : text.ends_with('\\')) {
    if (!fenced) text.pop_back();
    InputLine next = reader.Read(". ");
    if (next.kind == InputLine::Kind::kInterrupt) return next;
    if (next.kind == InputLine::Kind::kEnd) return message;
    text += "\n" + next.text;
  }
  if (fenced) text.resize(text.size() - kFence.size());
  return message;
}

// "/etc/hosts is what?" is a question.
bool IsCommand(std::string_view text) {
  const std::string_view word = text.substr(0, text.find(' '));
  return word.starts_with('/') && text.find('\n') == std::string_view::npos &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

class Chat {
 public:
  Chat(const Arguments& arguments, OpenedModel model)
      : arguments_(arguments),
        model_(std::move(model)),
        format_(model_.ChooseChatFormat()),
        history_(CheckedStart(arguments.prompt.think)),
        engine_(model_.checkpoint, model_.tokenizer, arguments.engine),
        cache_(engine_.NewConversation()) {}

  // If it throws, or is interrupted before any answer, the conversation stays as it was.
  void Answer(const std::string& text) {
    ChatRequest next = history_;
    next.messages.push_back(TextMessage("user", text));
    Request request =
        MakeRequest(EncodeChat(*model_.tokenizer, next, format_), arguments_.sampling);
    request.conversation = cache_;
    const InterruptScope interrupt(/*second_kills=*/false);
    const Reply reply = RunAndShow(engine_, std::move(request), ReplyDisplay::kStreamed);
    if (reply.finish_reason == FinishReason::kCancelled && reply.text.empty()) return;
    next.messages.push_back(TextMessage("assistant", reply.text));
    history_ = std::move(next);
  }

  void Obey(std::string_view command) {
    if (command == "/help" || command == "/?") {
      Write(Stream::kError, kHelp);
    } else if (command == "/clear") {
      history_ = CheckedStart(history_.enable_thinking);
      Notice("the conversation is cleared");
    } else if (command == "/think" || command == "/think on" || command == "/think off") {
      const bool think = command == "/think" ? !history_.enable_thinking : command == "/think on";
      history_.enable_thinking = CheckedStart(think).enable_thinking;
      Notice("thinking is {}", think ? "on" : "off");
    } else {
      Fail("there is no command {}; /help lists them", command);
    }
  }

 private:
  // Throws now if every turn would: the model has no tokenizer, or cannot think.
  ChatRequest CheckedStart(bool think) const {
    ChatRequest start = StartChat(arguments_.prompt);
    start.enable_thinking = think;
    ChatRequest trial = start;
    trial.messages.push_back(TextMessage("user", "?"));
    EncodeChat(model_.RequireTokenizer(), trial, format_);
    return start;
  }

  const Arguments& arguments_;
  OpenedModel model_;
  ChatFormat format_;
  ChatRequest history_;
  Engine engine_;
  std::shared_ptr<Conversation> cache_;
};

}  // namespace

int RunChat(const Arguments& arguments) {
  Chat chat(arguments, OpenedModel(OpenToRun(ResolveModel(arguments.model), arguments.quantize)));
  const std::unique_ptr<LineReader> reader = OpenLineReader();
  std::optional<InterruptScope> between_turns;  // One Ctrl-C too many must not end the chat.
  if (reader->interactive()) {
    between_turns.emplace(/*second_kills=*/false);
    Notice("/help lists the commands, and Ctrl-D leaves");
  }
  bool failed = false;
  while (!OutputEnded()) {
    InputLine message = ReadMessage(*reader);
    if (message.kind == InputLine::Kind::kEnd) break;
    std::string& text = message.text;
    if (message.kind == InputLine::Kind::kInterrupt || IsBlank(text)) continue;
    text.erase(text.find_last_not_of(" \t\n") + 1);
    reader->AddToHistory(text);
    if (text == "/exit" || text == "/quit") break;
    try {
      if (IsCommand(text)) {
        chat.Obey(text);
      } else {
        chat.Answer(text);
      }
    } catch (const Error& error) {
      Notice("error: {}", error.what());
      if (!IsCommand(text)) Notice("the conversation is as it was; /clear starts a new one");
      failed = true;
    }
    if (!reader->interactive() && Interrupted()) return kExitInterrupted;
  }
  // A person has seen each error and moved on, but a script must be told.
  return failed && !reader->interactive() ? kExitFailure : kExitSuccess;
}

}  // namespace culet
