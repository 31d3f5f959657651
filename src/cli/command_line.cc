// Parses the command line by the table of commands. The only file that knows CLI11.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <memory>
#include <sstream>

#include "base/cache_folder.h"
#include "base/error.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/run/downloads.h"
#include "cli/terminal/terminal.h"

namespace culet {
namespace {

constexpr size_t kHelpColumns = 80;

// Later releases of CLI11 fill the help's lines anew, which breaks its examples in two.
class HelpAsWritten : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string usage = name + " [OPTIONS]";
    for (const CLI::Option* option : app->get_options()) {
      if (option->get_positional()) usage += " " + make_option_usage(option);
    }
    if (app->get_parent() == nullptr) usage += " [COMMAND]";
    return fmt::format("{}\nUsage: {}\n{}{}{}\n{}\n", app->get_description(), usage,
                       make_positionals(app), make_groups(app, mode), make_subcommands(app, mode),
                       app->get_footer());
  }

  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    const std::string indent(get_column_width(), ' ');
    std::string text = "  " + make_option_name(option, is_positional) + make_option_opts(option);
    text += text.size() < indent.size() ? indent.substr(text.size()) : '\n' + indent;
    std::istringstream words(option->get_description());
    size_t column = indent.size();
    for (std::string word; words >> word; column += word.size()) {
      if (column > indent.size()) ++column;  // For a space.
      if (column > indent.size() && column + word.size() > kHelpColumns) {
        text += '\n' + indent;
        column = indent.size();
      }
      text += column > indent.size() ? " " + word : word;
    }
    return text + '\n';
  }
};

// Values reach us as typed: CLI11's own conversions read 010 as octal and "[a,b]" as a list.
void AddOption(CLI::App& command, const Option& option) {
  const std::string name = option.names.substr(option.names.rfind(',') + 1);
  if (option.type.empty()) {
    const auto raise = [name, store = option.store] { store(name, ""); };
    command.add_flag_callback(option.names, raise, option.help)->group(option.heading);
    return;
  }
  const CLI::callback_t store_one = [name, store = option.store](const CLI::results_t& values) {
    try {
      store(name, values.front());  // Each call has one, but CLI11 may put a marker after "{}".
    } catch (const Error& error) {
      FailWrongCall("{}", error.what());
    }
    return true;
  };
  CLI::Option* added = command.add_option(option.names, store_one, option.help);
  added->type_name(option.type)->group(option.heading)->required(option.required);
  if (option.repeatable) {
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->trigger_on_parse();
  }
}

void DefineProgram(CLI::App& program, Arguments& arguments) {
  program.formatter(std::make_shared<HelpAsWritten>());
  program.option_defaults()->group("Options");
  program.set_version_flag("--version", "culet " CULET_VERSION, "Print the version and exit");
  program.set_help_flag("-h,--help", "Print this help and exit");
  program.require_subcommand(0, 1);
  program.get_formatter()->column_width(26);
  program.get_formatter()->label("POSITIONALS", "Positionals");
  for (const Command& command : Commands()) {
    OptionTable table;
    command.define(table, arguments);
    CLI::App& added = *program.add_subcommand(command.name, command.summary)->group("Commands");
    added.get_help_ptr()->group("Options");
    for (const Option& option : table.options) AddOption(added, option);
    added.footer(table.footer);
    if (table.on_chosen) added.callback(table.on_chosen);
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

// CLI11 reads -hf, which is llama.cpp's way to name a model, as -h and -f.
void RefuseMistakenHelp(const std::vector<std::string>& words) {
  const auto asks = [](const std::string& word) {
    return word == "-h" || word == "--help" || word == "--version";
  };
  const auto mistaken =
      std::ranges::find_if(words, [](const std::string& word) { return word.starts_with("-h"); });
  if (std::ranges::any_of(words, asks) || mistaken == words.end()) return;
  FailWrongCall("there is no option {}; {}", *mistaken,
                mistaken->starts_with("-hf") ? "-m takes a model's name on the hub"
                                             : "-h alone prints the help");
}

const Command& FindCommand(const std::string& word) {
  std::string names;
  for (const Command& command : Commands()) {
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
    RefuseMistakenHelp(words);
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
  CheckConflicts([&](const char* name) {
    const CLI::Option* option = program.get_subcommand(command.name)->get_option_no_throw(name);
    return option != nullptr && option->count() > 0;
  });
  ModelOptions& model = arguments.model;
  if (model.draft == "off" && model.draft_width > 0) {
    FailWrongCall("--draft-width {} cannot be used with --draft off",
                  model.draft_width.value_or(0));
  }
  model.engine.cache_folder = CacheFolder();
  model.watch_download = WatchDownload;
  return command.run(arguments);
}

}  // namespace culet
