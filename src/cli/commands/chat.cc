#include <filesystem>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/run/prompt.h"
#include "cli/run/reply.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/line_reader.h"
#include "cli/terminal/terminal.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr std::string_view kFence = R"(""")";
constexpr std::string_view kHelp = R"(/help    Show this
/clear   Forget the conversation
/think   Switch reasoning; also /think on, /think off
/image   /image FILE goes with your next message; also /video, /audio, /pdf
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

constexpr std::pair<std::string_view, ContentPart::Kind> kAttachCommands[] = {
    {"/image", ContentPart::Kind::kImage},
    {"/video", ContentPart::Kind::kVideo},
    {"/audio", ContentPart::Kind::kAudio},
    {"/pdf", ContentPart::Kind::kDocument}};

// No shell has read it, but a terminal quotes or escapes the name of a file that is dropped on it.
std::string TypedPath(std::string_view text) {
  std::error_code error;
  if (std::filesystem::exists(text, error)) return std::string(text);
  if (text.size() > 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'')) {
    return std::string(text.substr(1, text.size() - 2));
  }
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    path += text[i];
  }
  const std::string_view home = Environment("HOME");
  if (path.starts_with("~/") && !home.empty()) path.replace(0, 1, home);
  return path;
}

EngineOptions KeepingTheLatestTurn(EngineOptions options) {
  options.retention = Retention::kLatestTurn;
  return options;
}

class Chat {
 public:
  Chat(const Arguments& arguments, Conversation start, OpenedModel model)
      : arguments_(arguments),
        model_(std::move(model)),
        builder_(model_.checkpoint, model_.tokenizer),
        start_(std::move(start)),
        history_(CheckedStart(start_.chat.enable_thinking)),
        pending_(AttachAll(arguments.prompt.media)),
        engine_(model_.checkpoint, model_.tokenizer,
                KeepingTheLatestTurn(WithDrafting(arguments.model, *model_.checkpoint))) {}

  // If it throws, or is interrupted before any answer, the conversation stays as it was, without
  // the files that were attached to this message.
  void Answer(const std::string& text) {
    Conversation next = history_;
    next.chat.messages.push_back(UserMessage(std::exchange(pending_, {}), text));
    const InterruptScope interrupt(/*second_kills=*/false);
    PromptOptions options = OptionsToRun(model_, arguments_.model.engine);

    options.is_cancelled = Interrupted;
    options.cache = &media_cache_;
    options.spare_bytes = SpareBytes(engine_.footprint());
    media_cache_.SetRoom(*options.spare_bytes / 4);
    Request request = PrepareRequest(next, builder_, options);
    FitOutputLimit(engine_.footprint().MaxLength(), request);
    const Reply reply = RunAndShow(engine_, std::move(request), ReplyDisplay::kStreamed);
    if (reply.finish_reason == FinishReason::kCancelled && reply.text.empty()) return;
    next.chat.messages.push_back(TextMessage("assistant", reply.text));
    history_ = std::move(next);
  }

  void Obey(std::string_view command) {
    const std::string_view word = command.substr(0, command.find(' '));
    for (const auto& [name, kind] : kAttachCommands) {
      if (word == name) return Attach(kind, TrimSpace(command.substr(word.size())));
    }
    if (command == "/help" || command == "/?") {
      Write(Stream::kError, kHelp);
    } else if (command == "/clear") {
      history_ = CheckedStart(history_.chat.enable_thinking);
      pending_.clear();

      media_cache_.Clear();
      Notice("the conversation is cleared");
    } else if (command == "/think" || command == "/think on" || command == "/think off") {
      const bool think =
          command == "/think" ? !history_.chat.enable_thinking : command == "/think on";
      history_.chat.enable_thinking = CheckedStart(think).chat.enable_thinking;
      Notice("thinking is {}", think ? "on" : "off");
    } else {
      Fail("there is no command {}; /help lists them", command);
    }
  }

  bool has_unsent_files() const { return !pending_.empty(); }

 private:
  std::vector<ContentPart> AttachAll(const std::vector<MediaArgument>& media) {
    std::vector<ContentPart> parts;
    parts.reserve(media.size());
    for (const auto& [kind, path] : media) parts.push_back({kind, history_.files.AddCopy(path)});
    return parts;
  }

  void Attach(ContentPart::Kind kind, std::string_view typed) {
    if (typed.empty() || typed == "-") Fail("expected the name of a file after the command");
    const std::string path = TypedPath(typed);
    pending_.push_back({kind, history_.files.AddCopy(path)});
    Notice("{} goes with your next message", path);
  }

  // Throws now if every turn would: the model cannot think.
  Conversation CheckedStart(bool think) const {
    Conversation start = start_;
    start.chat.enable_thinking = think;
    ChatRequest trial = start.chat;
    trial.messages.push_back(TextMessage("user", "?"));
    builder_.Build(trial);
    return start;
  }

  const Arguments& arguments_;
  OpenedModel model_;
  PromptBuilder builder_;
  const Conversation start_;
  Conversation history_;
  std::vector<ContentPart> pending_;  // For the next message.
  MediaCache media_cache_;
  Engine engine_;
};

}  // namespace

int RunChat(const Arguments& arguments) {
  Conversation start = StartConversation(arguments.prompt);
  Chat chat(arguments, std::move(start), OpenModel(arguments.model));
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
  if (chat.has_unsent_files()) Warn("files were attached, but no message followed them");
  // A person has seen each error and moved on, but a script must be told.
  return failed && !reader->interactive() ? kExitFailure : kExitSuccess;
}

}  // namespace culet
