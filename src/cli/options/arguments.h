// What the command line asked for. Values are in range and conflicts are ruled out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checkpoint/tensors/recipe.h"
#include "engine/request/options.h"
#include "server/options.h"
#include "text/chat/chat.h"

namespace culet {

struct MediaArgument {
  ContentPart::Kind kind;
  std::string path;
};

struct PromptArguments {
  std::optional<std::string> text;
  std::optional<std::string> file;  // In every file name here, "-" is standard input.
  std::optional<std::string> system;
  std::optional<std::string> ids_file;
  std::optional<std::string> request_file;
  bool think = false;
  bool raw = false;
  std::vector<MediaArgument> media;  // In the order given.
  MediaOptions media_options;
};

// Each is unset unless given, so that a request file and then the checkpoint can fill it.
struct SamplingArguments {
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::vector<std::pair<int, float>> logit_bias;  // By token id.
  std::vector<std::string> stop;
  std::optional<int> thinking_budget;
  std::optional<std::string> json_schema;  // A file, or the schema itself.
  std::optional<int> top_logprobs;
  bool json_object = false;
  bool ignore_eos = false;
  bool logprobs = false;
};

struct BenchArguments {
  int prompt = 512;
  int decode = 128;
  int images = 0;
  int frames = 0;
  int depth = 0;
  int batch = 1;
  int repeat = 3;
  std::optional<std::string> synthetic;
};

struct TranscribeArguments {
  std::optional<std::string> file;
  std::optional<std::string> language;
  std::optional<std::string> hint;
  std::optional<int> max_tokens;
  bool timestamps = false;
};

struct Arguments {
  std::string program;  // As it was invoked, for printing commands that can be pasted.
  std::optional<std::string> model;
  std::optional<std::string> projector;
  std::optional<Recipe> quantize;
  std::optional<std::string> draft;
  std::optional<int> draft_width;
  EngineOptions engine;  // Without drafting: see WithDrafting().
  PromptArguments prompt;
  SamplingArguments sampling;
  BenchArguments bench;
  TranscribeArguments transcribe;
  server::ServerOptions server;
  std::optional<std::string> image;      // info
  std::optional<std::string> output;     // convert
  std::optional<std::string> reference;  // verify
  std::optional<std::string> shell;      // completion
  int top = 5;                           // score
  bool pieces = false;                   // tokenize
  bool json = false;
};

}  // namespace culet
