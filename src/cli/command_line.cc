// The names, help and conflicts of every command and option. The only file that knows CLI11.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>
#include <limits>
#include <sstream>

#include "base/error.h"
#include "cli/cache_folder.h"
#include "cli/commands.h"
#include "cli/option_values.h"
#include "cli/terminal.h"
#include "hub/hub.h"

namespace culet {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();
constexpr int kMaxBenchTokens = 1 << 24;
constexpr int kMaxBenchBatch = 256;
constexpr int kMaxBenchRepeat = 1000;

// Adds options under one heading of a command's help. Values reach us as typed: CLI11's own
// conversions read 010 as octal and "[a,b]" as a list.
class Section {
 public:
  Section(CLI::App& command, std::string heading)
      : command_(command), heading_(std::move(heading)) {}

  using Store = std::function<void(const std::string& option, const std::string& value)>;

  CLI::Option* Value(const std::string& names, const char* type, const std::string& help,
                     const Store& store) {
    const std::string option = names.substr(names.rfind(',') + 1);
    const CLI::callback_t store_all = [option, store](const CLI::results_t& values) {
      for (const std::string& value : values) store(option, value);
      return true;
    };
    return command_.add_option(names, store_all, help)->type_name(type)->group(heading_);
  }

  CLI::Option* Text(const std::string& names, const char* type, const std::string& help,
                    std::optional<std::string>& target) {
    return Value(names, type, help, [&target](auto&, auto& value) { target = value; });
  }

  template <typename Target>
  void Integer(const std::string& names, const std::string& help, int low, int high,
               Target& target) {
    Value(names, "N", help, [low, high, &target](auto& option, auto& value) {
      target = ParseInteger(option, value, low, high);
    });
  }

  void Real(const std::string& names, const std::string& help, RealRange range,
            std::optional<float>& target) {
    Value(names, "X", help, [range, &target](auto& option, auto& value) {
      target = ParseReal(option, value, range);
    });
  }

  void Flag(const std::string& name, const std::string& help, bool& target) {
    command_.add_flag_callback(name, [&target] { target = true; }, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

Section General(CLI::App& command) { return {command, "Options"}; }

void AddModel(CLI::App& command, Arguments& arguments, std::string_view fallback = kDefaultModel) {
  General(command).Text("-m,--model", "MODEL",
                        fmt::format("A folder, a .gguf file, org/name[:QUANT] on the\n"
                                    "Hugging Face hub, or 'sample'. Default:\n{}",
                                    fallback),
                        arguments.model);
}

Recipe ParseRecipe(std::string_view option, std::string_view text) {
  for (const Recipe recipe : {Recipe::kQ4, Recipe::kQ8}) {
    if (text == RecipeName(recipe)) return recipe;
  }
  FailWrongCall("{} must be q4 or q8, not '{}'", option, text);
}

void AddQuantize(CLI::App& command, Arguments& arguments) {
  General(command).Value(
      "--quantize", "NAME", "q4 or q8: make BF16, F16 or F32 weights small and fast",
      [&](auto& option, auto& value) { arguments.quantize = ParseRecipe(option, value); });
}

void AddJson(CLI::App& command, Arguments& arguments) {
  General(command).Flag("--json", "Print one JSON object", arguments.json);
}

void AddChatFormat(CLI::App& command, PromptArguments& prompt) {
  Section section(command, "Prompt");
  section.Text("--system", "TEXT", "A system message", prompt.system);
  section.Flag("--think", "Let the model reason before it answers", prompt.think);
}

void AddPrompt(CLI::App& command, PromptArguments& prompt) {
  Section section(command, "Prompt");
  section.Text("-p,--prompt", "TEXT", "The prompt. Default: standard input", prompt.text);
  section.Text("-f,--file", "FILE", "A text file, put before -p; - is standard input", prompt.file);
  AddChatFormat(command, prompt);
  section.Flag("--raw", "No chat format: <bos>, then the text", prompt.raw);
  section.Text("--ids", "FILE", "A JSON array of token ids, used as it is", prompt.ids_file);
  section.Text("--request", "FILE", "A chat-completions body", prompt.request_file);
}

void AddSampling(CLI::App& command, SamplingArguments& sampling) {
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
  section.Value("--seed", "N", "Makes sampling repeatable. Default: random",
                [&](auto& option, auto& value) { sampling.seed = ParseSeed(option, value); });
  section
      .Value("--stop", "TEXT", "End the answer before TEXT; may be repeated",
             [&](auto& option, auto& value) {
               if (value.empty()) FailWrongCall("{} needs some text, but is empty", option);
               sampling.stop.push_back(value);
             })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  section.Flag("--ignore-eos", "Run past stop tokens, with the loop guard off",
               sampling.ignore_eos);
}

void AddEngine(CLI::App& command, EngineOptions& engine) {
  Section section(command, "Engine");
  section.Integer("-t,--threads", "Default: the fast physical cores", 1, kMaxThreads,
                  engine.threads);
  section.Integer("--context", "Limit on prompt plus output. Default: the model's", 1, kMaxInt,
                  engine.context);
  section.Value("--memory", "SIZE", "Budget, such as 6G. Default: from free memory",
                [&](auto& option, auto& value) { engine.memory_bytes = ParseSize(option, value); });
  section.Integer("--chunk", "Most tokens in one step. Default: 512", 1, kMaxChunk, engine.chunk);
  section.Value(
      "--precision", "NAME", "fast (default), or exact for float32 throughout",
      [&](auto& option, auto& value) { engine.precision = ParsePrecision(option, value); });
  section.Integer("--kv-bits", "16 (default), or 8 for half the KV cache and some loss of accuracy",
                  8, 16, engine.kv_bits);
  section.Value("--device", "NAME", "auto (default) or cpu",
                [&](auto&, auto& value) { engine.device = value; });
}

// So that the budget is not charged for logits that are never made.
void ExpectOneStream(CLI::App& command, EngineOptions& engine) {
  command.callback([&engine] { engine.logit_rows = 1; });
}

void DefineDemo(CLI::App& command, Arguments& /*arguments*/) {
  command.footer("It shows each command before running it, and needs no network.");
}

void DefineGenerate(CLI::App& command, Arguments& arguments) {
  ExpectOneStream(command, arguments.engine);
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Flag("--logprobs", "With --json: each token's log-probability",
                        arguments.sampling.logprobs);
  AddPrompt(command, arguments.prompt);
  AddSampling(command, arguments.sampling);
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(The answer goes to standard output; reasoning and statistics to standard error.

Examples:
  culet generate -p "Why is the sky blue?"
  culet generate -m mlx-community/gemma-4-12b-it-4bit -f notes.txt -p "Summarise."
  git diff | culet generate -f - -p "Write a commit message." --think
  culet generate -m model.gguf --raw -p "Once upon a time" -n 100 --seed 1)");
}

void DefineChat(CLI::App& command, Arguments& arguments) {
  ExpectOneStream(command, arguments.engine);
  AddModel(command, arguments);
  AddChatFormat(command, arguments.prompt);
  AddSampling(command, arguments.sampling);
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the rest.

Example:
  culet chat --system "Answer in one sentence.")");
}

void DefineScore(CLI::App& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Integer("--top", "Tokens to list at each position. Default: 5", 1, kMaxInt,
                           arguments.top);
  AddPrompt(command, arguments.prompt);
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(Examples:
  culet score --raw -p "The capital of France is"
  culet score --ids ids.json --precision exact --top 64 --json)");
}

void DefineTokenize(CLI::App& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command).Flag("--pieces", "Show each token's text too", arguments.pieces);
  AddPrompt(command, arguments.prompt);
  command.footer(R"(Examples:
  culet tokenize -p "Hello" --pieces
  culet tokenize --raw -f book.txt > ids.json)");
}

void DefineBench(CLI::App& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  BenchArguments& bench = arguments.bench;
  Section section(command, "Benchmark");
  section.Integer("--prompt", "Tokens to prefill; 0 skips it. Default: 512", 0, kMaxBenchTokens,
                  bench.prompt);
  section.Integer("--decode", "Tokens to decode; 0 skips it. Default: 128", 0, kMaxBenchTokens,
                  bench.decode);
  section.Integer("--depth", "Tokens in the cache before each part. Default: 0", 0, kMaxBenchTokens,
                  bench.depth);
  section.Integer("--replay", "Time each task on one thread, and replay them on N simulated cores",
                  1, kMaxThreads, arguments.engine.replay_cores);
  section.Integer("--batch", "Sequences that decode together. Default: 1", 1, kMaxBenchBatch,
                  bench.batch);
  section.Integer("--repeat", "Runs to take the median of. Default: 3", 1, kMaxBenchRepeat,
                  bench.repeat);
  section.Flag("--profile", "Show the time of each kind of operation", arguments.engine.profile);
  section.Text("--synthetic", "NAME", "Random weights in a variant's shape, such as E2B",
               bench.synthetic);
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(Examples:
  culet bench --synthetic E2B
  culet bench -m model.gguf --prompt 0 --depth 8192 --batch 4)");
}

void DefinePull(CLI::App& command, Arguments& arguments) {
  General(command).Text("name,-m,--model", "MODEL",
                        fmt::format("org/name[:QUANT]. Default:\n{}", kDefaultModel),
                        arguments.model);
  AddJson(command, arguments);
  command.footer(R"(It prints the model's path in the Hugging Face cache, and honours HF_TOKEN,
HF_HOME, HF_ENDPOINT and HF_HUB_OFFLINE.

Example:
  culet pull mlx-community/gemma-4-12b-it-4bit)");
}

void DefineConvert(CLI::App& command, Arguments& arguments) {
  Section section = General(command);
  section
      .Text(
          "-m,--model", "MODEL",
          "BF16, F16 or F32 weights: a folder, a .gguf file, or\norg/name on the Hugging Face hub",
          arguments.model)
      ->required();
  section.Text("-o,--output", "FILE", "The .gguf file to write", arguments.output)->required();
  AddQuantize(command, arguments);
  section.Integer("-t,--threads", "Default: the fast physical cores", 1, kMaxThreads,
                  arguments.engine.threads);
  AddJson(command, arguments);
  command.footer(R"(It lists which tensors came out exact, and the error of the others. Without
--quantize the matrices keep their type.

Example:
  culet convert -m google/gemma-4-E2B-it-qat-q4_0-unquantized -o e2b.gguf --quantize q4)");
}

void DefineInfo(CLI::App& command, Arguments& arguments) {
  ExpectOneStream(command, arguments.engine);
  AddModel(command, arguments, "none; it describes this machine alone");
  AddJson(command, arguments);
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(Example:
  culet info -m model.gguf --context 32768)");
}

void DefineVerify(CLI::App& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddJson(command, arguments);
  General(command)
      .Text("--reference", "FILE", "A record of transformers' output", arguments.reference)
      ->required();
  AddQuantize(command, arguments);
  AddEngine(command, arguments.engine);
  command.footer(R"(It exits with 1 if a case fails its gates. The record comes from a script in
Culet's source, which needs torch and transformers:

  python tools/record_reference.py MODEL -o reference.json --noise-floor
  culet verify -m MODEL --reference reference.json)");
}

struct Command {
  const char* name;
  const char* summary;
  void (*define)(CLI::App&, Arguments&);
  int (*run)(const Arguments&);
};

constexpr Command kCommands[] = {
    {"demo", "Try the bundled sample model, offline", DefineDemo, RunDemo},
    {"generate", "Write one reply", DefineGenerate, RunGenerate},
    {"chat", "Hold a conversation", DefineChat, RunChat},
    {"score", "Print log-probabilities at every prompt position", DefineScore, RunScore},
    {"tokenize", "Print a prompt's token ids; loads no weights", DefineTokenize, RunTokenize},
    {"bench", "Measure prefill and decode speed", DefineBench, RunBench},
    {"pull", "Download a model, or bring it up to date", DefinePull, RunPull},
    {"convert", "Write a model as a GGUF file, quantised if asked", DefineConvert, RunConvert},
    {"info", "Describe a model and what running it takes", DefineInfo, RunInfo},
    {"verify", "Compare a model's output with transformers'", DefineVerify, RunVerify},
};

struct Conflict {
  const char* option;
  std::vector<const char*> others;
  const char* reason;
};

void CheckConflicts(const CLI::App& command) {
  const Conflict conflicts[] = {
      {"--ids",
       {"--prompt", "--file", "--system", "--think", "--raw", "--request"},
       "the ids are the whole prompt"},
      {"--request",
       {"--prompt", "--file", "--system", "--raw"},
       "the request's messages are the whole prompt"},
      {"--raw", {"--system", "--think"}, "a raw prompt has no chat format"},
      {"--synthetic", {"--model"}, "each names the model to run"},
      {"--synthetic", {"--quantize"}, "synthetic weights are quantised already"},
      {"--pieces", {"--json"}, "each chooses the form of the output"},
  };
  const auto given = [&](const char* name) {
    const CLI::Option* option = command.get_option_no_throw(name);
    return option != nullptr && option->count() > 0;
  };
  for (const Conflict& conflict : conflicts) {
    for (const char* other : conflict.others) {
      if (given(conflict.option) && given(other)) {
        FailWrongCall("{} cannot be used with {}: {}", conflict.option, other, conflict.reason);
      }
    }
  }
  if (given("--logprobs") && !given("--json")) {
    FailWrongCall("--logprobs adds to the JSON output; add --json");
  }
  if (given("--quantize") && !given("--model")) {
    FailWrongCall("--quantize needs a model with BF16, F16 or F32 weights; name one with -m");
  }
}

void DefineProgram(CLI::App& program, Arguments& arguments) {
  program.set_version_flag("--version", "culet " CULET_VERSION, "Print the version and exit");
  program.set_help_flag("-h,--help", "Print this help and exit");
  program.require_subcommand(0, 1);
  program.get_formatter()->column_width(26);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  for (const Command& command : kCommands) {
    command.define(*program.add_subcommand(command.name, command.summary)->group("Commands"),
                   arguments);
  }
  program.footer(R"(Examples:
  culet demo
  culet generate -p "Why is the sky blue?"
  culet generate --help)");
}

// For `culet generate Hello`, and for `-p two words`.
const char* QuotingHint(const CLI::App& command) {
  const std::vector<std::string> extras = command.remaining();
  const bool stray_text = !extras.empty() && !extras.front().starts_with('-');
  return stray_text && command.get_option_no_throw("--file") != nullptr
             ? "; a prompt is given as -p TEXT, in quotes if it has spaces"
             : "";
}

const Command& FindCommand(const std::string& word) {
  std::string names;
  for (const Command& command : kCommands) {
    if (word == command.name) return command;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", command.name);
  }
  FailWrongCall("expected a command, not '{}'; the commands are {}", word, names);
}

}  // namespace

int RunCommandLine(const std::string& invoked_as, const std::vector<std::string>& words) {
  Arguments arguments = {.program = invoked_as};
  CLI::App program("Culet runs Gemma 4 models.", "culet");
  DefineProgram(program, arguments);
  if (words.empty()) {
    Write(Stream::kError, program.help());
    return kExitWrongCall;
  }
  try {
    program.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {  // For help or the version.
    std::ostringstream text;
    program.exit(request, text, text);
    Write(Stream::kOutput, text.str());
    return kExitSuccess;
  } catch (const CLI::ParseError& error) {
    const char* name = FindCommand(words[0]).name;
    FailWrongCall("{}{}; see 'culet {} --help'", error.what(),
                  QuotingHint(*program.get_subcommand(name)), name);
  }
  const Command& command = FindCommand(words[0]);
  CheckConflicts(*program.get_subcommand(command.name));
  arguments.engine.cache_folder = CacheFolder();
  return command.run(arguments);
}

}  // namespace culet
