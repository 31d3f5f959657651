// What the command line asked for. Values are in range and conflicts are ruled out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/recipe.h"
#include "engine/options.h"

namespace culet {

struct PromptArguments {
  std::optional<std::string> text;
  std::optional<std::string> file;  // In every file name here, "-" is standard input.
  std::optional<std::string> system;
  std::optional<std::string> ids_file;
  std::optional<std::string> request_file;
  bool think = false;
  bool raw = false;
};

// Each is unset unless given, so that a request file and then the checkpoint can fill it.
struct SamplingArguments {
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  bool logprobs = false;
};

struct BenchArguments {
  int prompt = 512;
  int decode = 128;
  int depth = 0;
  int batch = 1;
  int repeat = 3;
  std::optional<std::string> synthetic;
};

struct Arguments {
  std::string program;  // As it was invoked, for printing commands that can be pasted.
  std::optional<std::string> model;
  std::optional<Recipe> quantize;
  EngineOptions engine;
  PromptArguments prompt;
  SamplingArguments sampling;
  BenchArguments bench;
  std::optional<std::string> output;     // convert
  std::optional<std::string> reference;  // verify
  int top = 5;                           // score
  bool pieces = false;                   // tokenize
  bool json = false;
};

}  // namespace culet
