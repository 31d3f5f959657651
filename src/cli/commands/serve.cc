#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/options/common_options.h"
#include "cli/terminal/terminal.h"
#include "frontend/open_model.h"
#include "server/core/memory_shares.h"
#include "server/server.h"

namespace culet {
namespace {

constexpr int kDrainPollMs = 20;

std::array<int, 2> signal_pipe;

void OnStopSignal(int /*signal*/) {
  const int saved = errno;
  [[maybe_unused]] const ssize_t written = write(signal_pipe[1], "!", 1);
  errno = saved;
}

void SetStopHandler(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // A shell shields its background jobs this way.
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

void CatchStopSignals() {
  if (pipe(signal_pipe.data()) != 0) Fail("cannot make a pipe: too many files are open");
  for (const int end : signal_pipe) fcntl(end, F_SETFD, FD_CLOEXEC);
  SetStopHandler(OnStopSignal);
}

// -1 waits for ever. It may also return early, with false.
bool AwaitStopSignal(int milliseconds) {
  pollfd readable = {.fd = signal_pipe[0], .events = POLLIN};
  char byte = 0;
  return poll(&readable, 1, milliseconds) == 1 && read(signal_pipe[0], &byte, 1) == 1;
}

// Of a path only the last part, since clients have no business with the rest.
std::string DefaultName(const std::optional<std::string>& model) {
  namespace fs = std::filesystem;
  if (!model) return std::string(kDefaultModel);
  std::error_code error;
  if (!fs::exists(*model, error)) return *model;
  fs::path path = fs::absolute(*model).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

}  // namespace

void DefineServe(OptionTable& command, Arguments& arguments) {
  AddModel(command, arguments);
  AddModelField(command, "mmproj", arguments);
  for (const auto& [topic, heading] : {std::pair(Topic::kServing, "Server"),
                                       {Topic::kAccess, "Access (each --allow may be repeated)"},
                                       {Topic::kLimits, "Limits"}}) {
    Section(command, heading).AddTopic(server::ServerFields(), topic, arguments.server);
    Section(command, heading).AddTopic(ModelFields(), topic, arguments.model);
  }
  AddEngine(command, arguments);
  AddDrafting(command, arguments);
  command.footer =
      R"(Once the model is ready, it prints its address. OpenAI's clients take that, with
/v1 after it, as their base URL.

Examples:
  culet serve
  culet serve -m model.gguf --memory 8G --cache-dir ~/.cache/culet/conversations)";
}

int RunServe(const Arguments& arguments) {
  server::ServerOptions options = arguments.server;
  if (options.access.api_key.empty()) options.access.api_key = Environment("CULET_API_KEY");
  if (options.model_name.empty()) options.model_name = DefaultName(arguments.model.name);
  const OpenedModel model = OpenModel(arguments.model);
  // The model's usual drafter is taken only if it fits in the engine's share.
  ModelOptions running = arguments.model;
  running.engine.retention = Retention::kEverything;
  server::ShareMemory(*model.checkpoint, model.checkpoint->config.vocab_size, running.engine,
                      options.http);
  server::Server server(model, running, options);
  Notice("listening on {}, and loading {}", server.url(), options.model_name);
  server.WaitUntilReady();
  CatchStopSignals();
  Print("{}\n", server.url());

  while (!AwaitStopSignal(-1)) continue;
  server.Drain();
  Notice("stopping once the accepted requests have ended; a second signal drops them");
  while (server.unanswered() > 0 && !AwaitStopSignal(kDrainPollMs)) continue;
  SetStopHandler(SIG_DFL);  // Saving the cache may take longer than someone cares to wait.
  return kExitSuccess;
}

}  // namespace culet
