#include "cli/run/prompt.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/run/request_sampling.h"
#include "cli/terminal/input.h"
#include "cli/terminal/terminal.h"

namespace culet {
namespace {

IdsPrompt ReadIds(const std::string& file) {
  IdsPrompt prompt = {.source = InputName(file)};
  const Json whole = ParseJson(ReadInput(file), prompt.source);
  const Json& ids = whole.contains("ids") ? whole["ids"] : whole;  // As `tokenize --json` has it.
  if (!ids.is_array()) {
    Fail("{}: expected a JSON array of token ids, found {}", prompt.source, ids.type_name());
  }
  if (ids.empty()) Fail("{}: the prompt is empty; expected at least one token id", prompt.source);
  for (const Json& id : ids) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > std::numeric_limits<TokenId>::max()) {
      Fail("{}: expected a token id at position {}, found {:.40}", prompt.source, prompt.ids.size(),
           DumpJson(id));
    }
    prompt.ids.push_back(id.get<TokenId>());
  }
  return prompt;
}

void Override(MediaOptions& options, const MediaOptions& given) {
  if (given.image_tokens) options.image_tokens = given.image_tokens;
  if (given.fps) options.fps = given.fps;
  if (given.max_frames) options.max_frames = given.max_frames;
  options.video_audio |= given.video_audio;
}

void WarnOfIdleOptions(const PromptArguments& arguments) {
  using Part = ContentPart::Kind;
  const auto has = [&](Part kind) {
    return std::ranges::count(arguments.media, kind, &MediaArgument::kind) > 0;
  };
  const MediaOptions& options = arguments.media_options;
  if (options.image_tokens && !has(Part::kImage) && !has(Part::kDocument)) {
    Warn("--image-tokens does nothing without --image or --pdf");
  }
  if ((options.fps || options.max_frames || options.video_audio) && !has(Part::kVideo)) {
    Warn("--fps, --max-frames and --video-audio do nothing without --video");
  }
}

ChatPrompt ReadRequest(const PromptArguments& arguments, GenerationSettings* settings) {
  const std::string source = InputName(*arguments.request_file);
  const Json body = ParseJson(ReadInput(*arguments.request_file), source);
  try {
    ChatPrompt prompt = {ParseChatRequest(body)};
    GenerationSettings read = ReadChatFields(body, prompt.request);
    read.rules.may_think = prompt.request.enable_thinking |= arguments.think;
    Override(prompt.request.media, arguments.media_options);
    prompt.files.OpenSources(prompt.request);
    if (settings != nullptr) {
      CheckOtherFields(body, source);
      *settings = std::move(read);
    }
    return prompt;
  } catch (const Error& error) {
    Fail("{}: {}", source, error.what());
  }
}

// Reading it unasked could wait for ever on a pipe that a parent merely left open.
void NoticeUnreadInput() {
  int waiting = 0;
  if (!IsTerminal(Stream::kInput) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0) {
    Notice("standard input is not part of the prompt; '-f -' puts it before the text of -p");
  }
}

std::string ReadText(const PromptArguments& arguments) {
  const auto is_empty = [&](const std::string& text) {
    return arguments.raw ? text.empty() : IsBlank(text);
  };
  if (!arguments.text && !arguments.file) {
    std::string text = IsTerminal(Stream::kInput) ? "" : ReadInput("-");
    if (is_empty(text) && arguments.media.empty()) {
      FailWrongCall("the prompt is empty; give one with -p TEXT, -f FILE or on standard input");
    }
    return text;
  }
  std::string text = arguments.text.value_or("");
  if (!arguments.file && is_empty(text) && arguments.media.empty()) {
    FailWrongCall("the prompt given with -p is empty");
  }
  std::string before = arguments.file ? ReadInput(*arguments.file) : "";
  if (arguments.file && is_empty(before)) {
    Fail("{} is empty; expected the text of a prompt", InputName(*arguments.file));
  }
  if (arguments.file != "-") NoticeUnreadInput();
  if (arguments.raw || before.empty()) return before + text;
  before.erase(before.find_last_not_of('\n') + 1);
  return text.empty() ? before : before + "\n\n" + text;
}

void CheckIds(const IdsPrompt& prompt, int vocab_size) {
  for (size_t i = 0; i < prompt.ids.size(); ++i) {
    if (prompt.ids[i] >= vocab_size) {
      Fail("{}: the token id at position {} is {}, but the model has only {} tokens", prompt.source,
           i, prompt.ids[i], vocab_size);
    }
  }
}

}  // namespace

Prompt ReadPrompt(const PromptArguments& arguments, GenerationSettings* settings) {
  if (arguments.request_file) return ReadRequest(arguments, settings);
  if (settings != nullptr) settings->rules.may_think = arguments.think;
  WarnOfIdleOptions(arguments);
  if (arguments.ids_file) return ReadIds(*arguments.ids_file);
  if (arguments.raw) return RawPrompt{ReadText(arguments)};
  ChatPrompt prompt = {StartChat(arguments)};
  std::vector<ContentPart> media;
  media.reserve(arguments.media.size());
  for (const MediaArgument& file : arguments.media) media.push_back(prompt.files.Attach(file));
  prompt.request.messages.push_back(UserMessage(media, ReadText(arguments)));
  return prompt;
}

PreparedPrompt EncodePrompt(const Prompt& prompt, const OpenedModel& model, PromptOptions options) {
  if (const auto* given = std::get_if<IdsPrompt>(&prompt)) {
    CheckIds(*given, model.checkpoint->config.vocab_size);
    return {given->ids};
  }
  const Tokenizer& tokenizer = model.RequireTokenizer();
  if (const auto* raw = std::get_if<RawPrompt>(&prompt)) return {tokenizer.EncodeRaw(raw->text)};
  const auto& chat = std::get<ChatPrompt>(prompt);
  options.open = chat.files;
  return PromptBuilder(model.checkpoint, model.tokenizer).Build(chat.request, options);
}

PromptOptions OptionsToRun(const OpenedModel& model, const EngineOptions& engine) {
  return {.max_tokens =
              engine.context > 0 ? engine.context : model.checkpoint->config.max_positions};
}

ChatRequest StartChat(const PromptArguments& arguments) {
  ChatRequest request = {.enable_thinking = arguments.think, .media = arguments.media_options};
  if (arguments.system) request.messages.push_back(TextMessage("system", *arguments.system));
  return request;
}

bool IsBlank(std::string_view text) {
  return text.find_first_not_of(" \t\n\r\v\f") == std::string_view::npos;
}

}  // namespace culet
