#include "cli/command_table.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "checkpoint/adapter/adapter.h"
#include "cli/commands.h"
#include "cli/options/common_options.h"
#include "engine/request/request.h"

namespace culet {
namespace {

constexpr int kMaxBenchTokens = 1 << 24;
constexpr int kMaxBenchBatch = 256;
constexpr int kMaxBenchRepeat = 1000;

void DefineDemo(OptionTable& command, Arguments& /*arguments*/) {
  command.footer = R"(It shows each command before running it, and needs no network.

Example:
  culet demo)";
}

void DefineGenerate(OptionTable& command, Arguments& arguments) {
  ExpectOneStream(command, arguments);
  AddModel(command, arguments);
  AddJson(command, arguments);
  AddRequestField(General(command), "logprobs", arguments.prompt);
  AddRequestField(General(command), "top_logprobs", arguments.prompt);
  AddModelField(command, "mmproj", arguments);
  AddModelField(command, "chat_template_file", arguments);
  AddPrompt(command, arguments.prompt);
  AddMedia(command, arguments.prompt);
  AddSampling(command, arguments.prompt);
  AddEngine(command, arguments);
  AddDrafting(command, arguments);
  command.footer =
      R"(The answer goes to standard output; reasoning and statistics to standard error.

Examples:
  culet generate -p "Why is the sky blue?"
  culet generate -m mlx-community/gemma-4-12b-it-4bit -f notes.txt -p "Summarise."
  culet generate --video clip.mp4 -p "Describe this video."
  git diff | culet generate -p "Write a commit message." --think
  culet generate -f mail.txt -p "Extract the order as JSON." --json-schema order.json
  culet generate -m model.gguf --raw -p "Once upon a time" -n 100 --seed 1)";
}

void DefineChat(OptionTable& command, Arguments& arguments) {
  ExpectOneStream(command, arguments);
  AddModel(command, arguments);
  AddChatOptions(command, arguments);
  command.footer = R"(Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the rest.

Examples:
  culet chat --system "Answer in one sentence."
  culet chat --continue)";
}

void DefineScore(OptionTable& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Integer("--top", "Tokens to list at each position. Default: 5", 1, kMaxInt,
                           arguments.top);
  AddModelField(command, "mmproj", arguments);
  AddModelField(command, "chat_template_file", arguments);
  AddPrompt(command, arguments.prompt);
  AddMedia(command, arguments.prompt);
  AddEngine(command, arguments);
  command.footer = R"(Examples:
  culet score --raw -p "The capital of France is"
  culet score --ids ids.json --precision exact --top 64 --json)";
}

void DefineTokenize(OptionTable& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Flag("--pieces", "Show each token's text too", arguments.pieces);
  AddModelField(command, "lora", arguments);
  AddModelField(command, "mmproj", arguments);
  AddModelField(command, "chat_template_file", arguments);
  AddPrompt(command, arguments.prompt);
  AddMedia(command, arguments.prompt);
  command.footer = R"(Examples:
  culet tokenize -p "Hello" --pieces
  culet tokenize --raw -f book.txt > ids.json)";
}

void DefineTranscribe(OptionTable& command, Arguments& arguments) {
  TranscribeArguments& transcribe = arguments.transcribe;
  ExpectOneStream(command, arguments);
  Section section = General(command);
  section
      .Value("file,--audio", "FILE", "Recordings or videos, of any length",
             [&transcribe](auto&, auto& file) { transcribe.files.push_back(file); })
      .repeatable = true;
  AddModel(command, arguments);
  AddModelField(command, "mmproj", arguments);
  AddModelField(command, "chat_template_file", arguments);
  AddJson(command, arguments);
  section.Add(
      ChoiceField("format", "txt (default), json, srt or vtt", {"txt", "json", "srt", "vtt"}),
      [&transcribe](const JsonField& name) { transcribe.format = name.String(); });
  command.options.back().own = true;
  section
      .Text("-o,--output", "FILE", "Write to this file, in the format that it ends in",
            arguments.output)
      .own = true;
  section.Text("--output-dir", "FOLDER", "Write a file for each recording here", transcribe.folder);
  section.Text("--language", "NAME", "Such as German or de. Default: as spoken",
               transcribe.language);
  section.Text("-p,--prompt", "TEXT", "Names and terms that may be said", transcribe.hint).own =
      true;
  section.Flag("--timestamps", "Start each line with the times of its piece",
               transcribe.timestamps);
  section
      .Integer("-n,--max-tokens", "Longest text of one piece. Default: by its length", 1, kMaxInt,
               transcribe.max_tokens)
      .own = true;
  AddEngine(command, arguments);
  AddDrafting(command, arguments);
  command.footer = R"(It cuts the sound at pauses into pieces of at most 30 s, and prints a line for
each. The subtitles of several recordings go beside them.

Examples:
  culet transcribe interview.m4a --timestamps
  culet transcribe lectures/*.mp4 --format srt)";
}

void DefineBench(OptionTable& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  BenchArguments& bench = arguments.bench;
  Section section(command, "Benchmark");
  section
      .Integer("--prompt", "Tokens to prefill; 0 skips it. Default: 512", 0, kMaxBenchTokens,
               bench.prompt)
      .own = true;
  section.Integer("--decode", "Tokens to decode; 0 skips it. Default: 128", 0, kMaxBenchTokens,
                  bench.decode);
  section.Integer("--images", "Also time a prompt with N pictures of 16:9", 0, kMaxVideoFrames,
                  bench.images);
  section.Integer("--frames", "Also time a prompt with a clip of N frames", 0, kMaxVideoFrames,
                  bench.frames);
  section.Integer("--depth", "Tokens in the cache before each part. Default: 0", 0, kMaxBenchTokens,
                  bench.depth);
  section.Integer("--replay", "Time each task on one thread, and replay them on N simulated cores",
                  1, kMaxThreads, arguments.model.engine.replay_cores);
  section.Integer("--batch", "Sequences that decode together. Default: 1", 1, kMaxBenchBatch,
                  bench.batch);
  section.Integer("--repeat", "Runs to take the median of. Default: 3", 1, kMaxBenchRepeat,
                  bench.repeat);
  section.Flag("--profile", "Show the time of each kind of operation",
               arguments.model.engine.profile);
  section
      .Text("--synthetic", "NAME", "Random weights in a variant's shape, such as E2B",
            bench.synthetic)
      .words = {"E2B", "E4B", "12B", "26B-A4B", "31B"};
  section.Integer("--synthetic-lora", "Give those a random adapter of rank N on every linear layer",
                  1, kMaxAdapterRank, bench.synthetic_rank);
  AddEngine(command, arguments);
  AddDrafting(command, arguments);
  command.footer = R"(Here nothing is drafted unless --draft is given.
Examples:
  culet bench --synthetic E2B
  culet bench --synthetic E2B --prompt 0 --decode 0 --images 1 --frames 20
  culet bench -m model.gguf --prompt 0 --depth 8192 --batch 4)";
}

void DefinePull(OptionTable& command, Arguments& arguments) {
  General(command)
      .Text("name,-m,--model", "MODEL",
            fmt::format(
                "e2b, e4b, 12b, 26b, 31b, org/name[:QUANT] or an address on the hub. Default: {}",
                kDefaultModel),
            arguments.model.name)
      .words = ShortModelNames();
  AddJson(command, arguments);
  command.footer = R"(It prints the model's path in the Hugging Face cache, and honours HF_TOKEN,
HF_HOME, HF_ENDPOINT and HF_HUB_OFFLINE.

Examples:
  culet pull e4b
  culet pull gemma4:12b-it-q8_0
  culet pull mlx-community/gemma-4-12b-it-4bit)";
}

void DefineList(OptionTable& command, Arguments& arguments) {
  AddJson(command, arguments);
  General(command).Flag("--names", "Print only the names", arguments.names_only);
  command.footer = R"(It shows the Gemma models in the Hugging Face cache, and those that Ollama and
LM Studio have downloaded. -m takes any name that it shows.

Examples:
  culet list
  culet ls --json)";
}

void DefineRm(OptionTable& command, Arguments& arguments) {
  Option& names = General(command).Value(
      "name", "LOCAL_MODEL", "One or more, as 'culet list' shows them or 'culet pull' took them",
      [&arguments](auto& /*option*/, auto& name) { arguments.doomed_models.push_back(name); });
  names.required = true;
  names.repeatable = true;
  AddJson(command, arguments);
  command.footer =
      R"(It never touches Ollama's or LM Studio's files, or one that another revision uses.

Example:
  culet rm e4b ggml-org/gemma-4-12B-it-GGUF:Q8_0)";
}

void DefineConvert(OptionTable& command, Arguments& arguments) {
  Section section = General(command);
  section
      .Text("-m,--model", "MODEL",
            "BF16, F16 or F32 weights: a folder, a .gguf file, or org/name on the Hugging Face hub",
            arguments.model.name)
      .required = true;
  section.Text("-o,--output", "FILE", "The .gguf file to write", arguments.output).required = true;
  command.options.back().own = true;
  AddModelField(command, "quantize", arguments);
  AddModelField(command, "lora", arguments);
  command.options.back().help = "A LoRA adapter to merge, given like a model, or off";
  AddModelField(command, "lora_scale", arguments);
  AddModelField(command, "threads", arguments);
  AddJson(command, arguments);
  command.footer = R"(It lists which tensors came out exact, and the error of the others. Without
--quantize the matrices keep their type.

Example:
  culet convert -m google/gemma-4-E2B-it-qat-q4_0-unquantized -o e2b.gguf --quantize q4)";
}

void DefineInfo(OptionTable& command, Arguments& arguments) {
  ExpectOneStream(command, arguments);
  AddModel(command, arguments, "none; it describes this machine alone");
  AddJson(command, arguments);
  General(command)
      .Text("--image", "FILE", "Only tell this picture's size and tokens", arguments.image)
      .own = true;
  AddRequestField(General(command), "image_tokens", arguments.prompt);
  AddEngine(command, arguments);
  AddDrafting(command, arguments);
  command.footer = R"(Examples:
  culet info -m model.gguf --context 32768
  culet info --image photo.jpg --image-tokens 560)";
}

void DefineVerify(OptionTable& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Text("--reference", "FILE", "A record of transformers' output",
                        arguments.reference);
  AddEngine(command, arguments);
  command.footer = R"(It exits with 1 if a case fails its gates. The record comes from a script in
Culet's source, which needs torch and transformers:

  python tools/record_reference.py MODEL -o reference.json --noise-floor
  culet verify -m MODEL --reference reference.json

Without --reference, it compares a GPU with the CPU, and prints a report:

  culet verify -m MODEL --device cuda)";
}

void DefineCompletion(OptionTable& command, Arguments& arguments) {
  Option& shell = General(command).Text("shell", "SHELL", "bash, zsh or fish", arguments.shell);
  shell.required = true;
  shell.words = {"bash", "zsh", "fish"};
  command.footer = R"text(Examples:
  culet completion bash > ~/.local/share/bash-completion/completions/culet
  culet completion zsh > "${fpath[1]}/_culet"
  culet completion fish > ~/.config/fish/completions/culet.fish)text";
}

constexpr Command kCommands[] = {
    {"demo", "Try the bundled sample model, offline", DefineDemo, RunDemo},
    {"generate", "Write one reply", DefineGenerate, RunGenerate},
    {"chat", "Hold a conversation", DefineChat, RunChat},
    {"run", "Chat with a model, or get one reply, as in Ollama", DefineRun, RunModel},
    {"chats", "List or delete saved chats", DefineChats, RunChats},
    {"serve", "Answer OpenAI's and Anthropic's clients over HTTP", DefineServe, RunServe},
    {"ps", "List the models that a running server has in memory", DefinePs, RunPs},
    {"batch", "Answer a file of requests, or one question about many files", DefineBatch, RunBatch},
    {"embed", "Turn texts, pictures or sound into vectors", DefineEmbed, RunEmbed},
    {"score", "Print log-probabilities at every prompt position", DefineScore, RunScore},
    {"tokenize", "Print a prompt's token ids; loads no weights", DefineTokenize, RunTokenize},
    {"transcribe", "Write down what a recording says", DefineTranscribe, RunTranscribe},
    {"bench", "Measure prefill and decode speed", DefineBench, RunBench},
    {"pull", "Download a model, or bring it up to date", DefinePull, RunPull},
    {"list", "Show the models on this machine", DefineList, RunList},
    {"ls", "The same as list", DefineList, RunList},
    {"rm", "Delete downloaded models", DefineRm, RunRm},
    {"convert", "Write a model as a GGUF file, quantised if asked", DefineConvert, RunConvert},
    {"info", "Describe a model and what running it takes", DefineInfo, RunInfo},
    {"verify", "Compare a model's output with transformers'", DefineVerify, RunVerify},
    {"completion", "Print the completions for a shell", DefineCompletion, RunCompletion},
};

struct Conflict {
  const char* option;
  std::vector<const char*> others;
  const char* reason;
};

const std::vector<Conflict>& Conflicts() {
  static const std::vector<Conflict> kConflicts = {
      {"--ids",
       {"--prompt", "--file", "--system", "--think", "--raw", "--request", "--image", "--video",
        "--audio", "--pdf"},
       "the ids are the whole prompt"},
      {"--request",
       {"--prompt", "--file", "--system", "--raw", "--image", "--video", "--audio", "--pdf"},
       "the request's messages are the whole prompt"},
      {"--raw",
       {"--system", "--think", "--image", "--video", "--audio", "--pdf"},
       "a raw prompt has no chat format"},
      {"--thinking-budget", {"--raw"}, "a raw prompt has no chat format"},
      {"--json-schema",
       {"--json-object", "--regex", "--choice"},
       "each gives the form of the answer"},
      {"--json-object", {"--regex", "--choice"}, "each gives the form of the answer"},
      {"--regex", {"--choice"}, "each gives the form of the answer"},
      {"--continue", {"--load"}, "each chooses the chat"},
      {"--synthetic", {"--model"}, "each names the model to run"},
      {"--synthetic", {"--quantize"}, "synthetic weights are quantised already"},
      {"--synthetic",
       {"--lora", "--lora-scale"},
       "an adapter needs the model that it was trained on; --synthetic-lora makes one up"},
      {"--timestamps", {"--json"}, "each chooses the form of the output"},
      {"--names", {"--json"}, "each chooses the form of the output"},
      {"--format", {"--json"}, "each chooses the form of the output"},
      {"--output", {"--output-dir"}, "each says where to write"},
      {"--pieces", {"--json"}, "each chooses the form of the output"},
  };
  return kConflicts;
}

}  // namespace

std::span<const Command> Commands() { return kCommands; }

const Command* FindCommand(std::string_view name) {
  for (const Command& command : kCommands) {
    if (name == command.name) return &command;
  }
  return nullptr;
}

OptionTable OptionsOf(const Command& command, Arguments& arguments) {
  OptionTable table;
  command.define(table, arguments);
  if (std::ranges::any_of(table.options, [](const Option& one) { return one.Name()[0] == '-'; })) {
    General(table)
        .Text("--config", "FILE",
              "A TOML file of options, or off. Default: ~/.config/culet/config.toml. Options also "
              "come from variables, such as CULET_MODEL; --no-FLAG turns a flag off again",
              arguments.config_name)
        .words = {"off"};
  }
  return table;
}

bool ExcludeEachOther(std::string_view option, std::string_view other) {
  return std::ranges::any_of(Conflicts(), [&](const Conflict& conflict) {
    return std::ranges::any_of(conflict.others, [&](const char* listed) {
      return (option == conflict.option && other == listed) ||
             (other == conflict.option && option == listed);
    });
  });
}

void CheckConflicts(const std::function<bool(const char* option)>& given) {
  for (const Conflict& conflict : Conflicts()) {
    for (const char* other : conflict.others) {
      if (given(conflict.option) && given(other)) {
        FailWrongCall("{} cannot be used with {}: {}", conflict.option, other, conflict.reason);
      }
    }
  }
  for (const char* option : {"--logprobs", "--top-logprobs"}) {
    if (given(option) && !given("--json"))
      FailWrongCall("{} adds to the JSON output; add --json", option);
  }
  if (given("--quantize") && !given("--model")) {
    FailWrongCall("--quantize needs a model with BF16, F16 or F32 weights; name one with -m");
  }
}

}  // namespace culet
