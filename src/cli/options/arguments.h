// What the command line asked for. Values are in range and conflicts are ruled out.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cli/options/config_file.h"
#include "cli/options/setting.h"
#include "frontend/model_options.h"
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
  bool no_stdin = false;
  std::vector<MediaArgument> media;        // In the order given.
  std::optional<std::string> json_schema;  // A file, or the schema itself.
  bool json_object = false;
  std::optional<std::string> regex;
  std::vector<std::string> choices;
  Json fields = Json::object();  // Of a request, by their names. They replace a request file's.
  std::vector<std::string> inherited_fields;  // Those that were not typed, and so do not.
  bool think_is_inherited = false;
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
  int synthetic_rank = 0;  // Of its adapter; 0 for none.
};

struct BatchArguments {
  std::vector<std::string> files;
  bool each = false;
  bool retries = false;
  int concurrency = 64;  // As many as the engine runs in one step.
};

struct TranscribeArguments {
  std::vector<std::string> files;
  std::optional<std::string> format;
  std::optional<std::string> folder;
  std::optional<std::string> language;
  std::optional<std::string> hint;
  std::optional<int> max_tokens;
  bool timestamps = false;
};

struct ChatArguments {
  bool continues = false;
  std::optional<std::string> load;
  bool no_save = false;
  bool trims = false;
  bool verbose = false;              // run
  bool hides_thinking = false;       // run
  std::vector<std::string> deleted;  // chats
  bool deletes_all = false;          // chats

  bool TakesUpChat() const { return continues || load; }
};

struct EmbedArguments {
  struct Given {
    ContentPart::Kind kind;
    bool is_file;
    std::string value;
  };
  std::vector<std::string> texts;
  std::vector<Given> inputs;  // In the order given.
  std::optional<std::string> request_file;
  bool lines = false;
  Json fields = Json::object();  // Of a request, by their names. They replace a request file's.
};

struct Arguments {
  std::string program;  // As it was invoked, for printing commands that can be pasted.
  ModelOptions model;
  PromptArguments prompt;

  BatchArguments batch;
  BenchArguments bench;
  ChatArguments chat;
  EmbedArguments embed;
  TranscribeArguments transcribe;
  server::ServerOptions server;
  std::optional<std::string> image;        // info
  std::optional<std::string> output;       // batch, convert, transcribe
  std::optional<std::string> reference;    // verify
  std::optional<std::string> shell;        // completion
  std::vector<std::string> doomed_models;  // rm
  bool names_only = false;                 // list
  int top = 5;                             // score
  bool pieces = false;                     // tokenize
  bool json = false;

  std::optional<std::string> config_name;
  ConfigFile config;
  std::vector<Setting> settings;  // One for each option that was given.

  // Whether it has its value from a variable or the file. It takes a long name: "--system".
  bool Inherits(std::string_view option) const {
    const auto found = std::ranges::find(settings, option, &Setting::option);
    return found != settings.end() && found->inherited();
  }
};

inline const char* PrecisionName(Precision precision) {
  return precision == Precision::kExact ? "exact" : "fast";
}

}  // namespace culet
