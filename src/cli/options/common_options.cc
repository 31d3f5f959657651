#include "cli/options/common_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "engine/request/request.h"

namespace culet {
namespace {

Recipe ParseRecipe(std::string_view option, std::string_view text) {
  for (const Recipe recipe : {Recipe::kQ4, Recipe::kQ8}) {
    if (text == RecipeName(recipe)) return recipe;
  }
  FailWrongCall("{} must be q4 or q8, not '{}'", option, text);
}

int ParseImageBudget(std::string_view option, std::string_view text) {
  for (const int budget : kImageBudgets) {
    if (text == std::to_string(budget)) return budget;
  }
  FailWrongCall("{} must be one of {}, not '{}'", option, fmt::join(kImageBudgets, ", "), text);
}

std::pair<int, float> ParseBias(std::string_view option, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    FailWrongCall("{} must be a token id and a number, such as 107=-5, not '{}'", option, text);
  }
  return {ParseInteger(option, text.substr(0, equals), 0, kMaxInt),
          ParseReal(option, text.substr(equals + 1), kBiasRange)};
}

}  // namespace

void AddModel(OptionTable& command, Arguments& arguments, std::string_view fallback) {
  General(command)
      .Text("-m,--model", "MODEL",
            fmt::format("A folder, a .gguf file, org/name[:QUANT] on the\n"
                        "Hugging Face hub, or 'sample'. Default:\n{}",
                        fallback),
            arguments.model)
      .words = {"sample"};
}

void AddProjector(OptionTable& command, Arguments& arguments) {
  General(command).Text(
      "--mmproj", "FILE",
      "A GGUF projector. Default: the model's own encoders,\nor the one beside it",
      arguments.projector);
}

void AddQuantize(OptionTable& command, Arguments& arguments) {
  General(command)
      .Value("--quantize", "NAME", "q4 or q8: make BF16, F16 or F32 weights small and fast",
             [&](auto& option, auto& value) { arguments.quantize = ParseRecipe(option, value); })
      .words = {"q4", "q8"};
}

void AddJson(OptionTable& command, Arguments& arguments) {
  General(command).Flag("--json", "Print one JSON object", arguments.json);
}

void AddChatFormat(OptionTable& command, PromptArguments& prompt) {
  Section section(command, "Prompt");
  section.Text("--system", "TEXT", "A system message", prompt.system);
  section.Flag("--think", "Let the model reason before it answers", prompt.think);
}

void AddPrompt(OptionTable& command, PromptArguments& prompt) {
  Section section(command, "Prompt");
  section.Text("-p,--prompt", "TEXT", "The prompt. Default: standard input", prompt.text);
  section.Text("-f,--file", "FILE", "A text file, put before -p; - is standard input", prompt.file);
  AddChatFormat(command, prompt);
  section.Flag("--raw", "No chat format: <bos>, then the text", prompt.raw);
  section.Text("--ids", "FILE", "A JSON array of token ids, used as it is", prompt.ids_file);
  section.Text("--request", "FILE", "A chat-completions body", prompt.request_file);
}

void AddImageTokens(Section section, MediaOptions& options) {
  section.Value(
      "--image-tokens", "N", "Budget of a picture: 70, 140, 280 (default), 560 or 1120",
      [&](auto& option, auto& value) { options.image_tokens = ParseImageBudget(option, value); });
}

void AddMedia(OptionTable& command, PromptArguments& prompt) {
  Section section(command, "Media (before the text in the order given; audio after it)");
  const auto add_file = [&](const char* name, ContentPart::Kind kind, const char* help) {
    const auto store = [kind, &prompt](auto& option, auto& value) {
      if (value.empty()) FailWrongCall("{} needs a file, but its name is empty", option);
      prompt.media.push_back({kind, value});
    };
    section.Value(name, "FILE", help, store).repeatable = true;
  };
  add_file("--image", ContentPart::Kind::kImage, "JPEG, PNG, WebP, GIF, BMP or TIFF");
  add_file("--video", ContentPart::Kind::kVideo, "MP4, MOV, WebM, MKV or GIF");
  add_file("--audio", ContentPart::Kind::kAudio, "WAV, MP3, FLAC, Ogg or M4A");
  add_file("--pdf", ContentPart::Kind::kDocument, "Each page's picture and text");
  MediaOptions& options = prompt.media_options;
  AddImageTokens(section, options);
  section.Value("--fps", "X", "Frames taken from each second of a video. Default: 2",
                [&](auto& option, auto& value) {
                  options.fps = ParseReal(option, value, {kMinFps, kMaxFps});
                });
  section.Integer("--max-frames", "Most frames of a video, spread over all of it. Default: 32", 1,
                  kMaxVideoFrames, options.max_frames);
  section.Flag("--video-audio", "Add each video's sound track, if the model hears",
               options.video_audio);
}

void AddSampling(OptionTable& command, Arguments& arguments) {
  SamplingArguments& sampling = arguments.sampling;
  Section section(command, "Sampling (defaults come from the checkpoint)");
  section.Integer("-n,--max-tokens", "Longest reply. Default: until the context is full", 0,
                  kMaxInt, sampling.max_tokens);
  section.Real("--temperature", "0 is greedy", kTemperatureRange, sampling.temperature);
  section.Integer("--top-k", "Keep the N likeliest tokens; 0 keeps all", 0, kMaxInt,
                  sampling.top_k);
  section.Real("--top-p", "Keep the likeliest tokens that add up to X", kProbabilityRange,
               sampling.top_p);
  section.Real("--min-p", "Drop tokens less likely than X times the best", kProbabilityRange,
               sampling.min_p);
  section.Real("--repetition-penalty", "Shrink the logits of tokens seen. Default: 1",
               kRepetitionRange, sampling.repetition_penalty);
  section.Real("--frequency-penalty", "Subtract X for each time a token is in the reply",
               kPenaltyRange, sampling.frequency_penalty);
  section.Real("--presence-penalty", "Subtract X once if it is there", kPenaltyRange,
               sampling.presence_penalty);
  section
      .Value("--logit-bias", "ID=X", "Add X to a token's logit; may be repeated",
             [&](auto& option, auto& value) {
               sampling.logit_bias.push_back(ParseBias(option, value));
             })
      .repeatable = true;
  section.Value("--seed", "N", "Makes sampling repeatable. Default: random",
                [&](auto& option, auto& value) { sampling.seed = ParseSeed(option, value); });
  section
      .Value("--stop", "TEXT", "End the answer before TEXT; may be repeated",
             [&](auto& option, auto& value) {
               if (value.empty()) FailWrongCall("{} needs some text, but is empty", option);
               sampling.stop.push_back(value);
             })
      .repeatable = true;
  section.Flag("--ignore-eos", "Run past stop tokens, with the loop guard off",
               sampling.ignore_eos);

  Section form(command, "Form of the reply");
  form.Text(
      "--json-schema", "FILE",
      "Answer in JSON that fits this schema; it may also\nbe given in place of the file's name",
      sampling.json_schema);
  form.Flag("--json-object", "Answer with any JSON object", sampling.json_object);
  form.Value("--thinking-budget", "N", "As --think, but answer after N tokens of reasoning",
             [&](auto& option, auto& value) {
               sampling.thinking_budget = ParseInteger(option, value, 0, kMaxInt);
               arguments.prompt.think = true;
             });
}

void AddEngine(OptionTable& command, EngineOptions& engine) {
  Section section(command, "Engine");
  section.Integer("-t,--threads", "Default: the fast physical cores", 1, kMaxThreads,
                  engine.threads);
  section.Integer("--context", "Limit on prompt plus output. Default: the model's", 1, kMaxInt,
                  engine.context);
  section.Value("--memory", "SIZE", "Budget, such as 6G. Default: from free memory",
                [&](auto& option, auto& value) { engine.memory_bytes = ParseSize(option, value); });
  section.Integer("--chunk", "Most tokens in one step. Default: 512", 1, kMaxChunk, engine.chunk);
  section
      .Value("--precision", "NAME", "fast (default), or exact for float32 throughout",
             [&](auto& option, auto& value) { engine.precision = ParsePrecision(option, value); })
      .words = {"fast", "exact"};
  section.Integer("--kv-bits", "16 (default), or 8 for half the KV cache and some loss of accuracy",
                  8, 16, engine.kv_bits);
  section.Value("--device", "NAME",
                "auto (default), cpu, cuda, metal or vulkan; NAME:1 is\nthe second such GPU",
                [&](auto&, auto& value) { engine.device = value; });
  section.Integer("--gpu-layers", "Layers on the GPU. Default: all that fit", 0, kMaxInt,
                  engine.gpu_layers);
  section.Value(
      "--gpu-memory", "SIZE", "Budget on the GPU. Default: from its free memory",
      [&](auto& option, auto& value) { engine.gpu_memory_bytes = ParseSize(option, value); });
}

void AddDrafting(OptionTable& command, Arguments& arguments, std::string_view fallback) {
  Section section(command, "Speculation (it changes no output)");
  section
      .Text("--draft", "MODEL",
            fmt::format("A drafter, given like a model, or lookup, or off.\nDefault: {}", fallback),
            arguments.draft)
      .words = {"lookup", "off"};
  section.Integer("--draft-width",
                  fmt::format("Most drafts in one step, up to {}. Default: {}", kMaxDraftWidth,
                              DraftOptions().width),
                  0, kMaxDraftWidth, arguments.draft_width);
}

void ExpectOneStream(OptionTable& command, EngineOptions& engine) {
  command.on_chosen = [&engine] { engine.logit_rows = 1; };
}

}  // namespace culet
