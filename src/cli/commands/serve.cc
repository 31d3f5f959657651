#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/options/common_options.h"
#include "cli/run/draft_choice.h"
#include "cli/run/opened_model.h"
#include "cli/terminal/terminal.h"
#include "server/core/memory_shares.h"
#include "server/server.h"

namespace culet {
namespace {

constexpr int kMaxPort = 65535;
constexpr int kMaxWaiting = 1 << 20;
constexpr RealRange kSecondsRange = {0.01, 1e7};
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

void AddSeconds(Section& section, const std::string& name, const std::string& help,
                std::chrono::milliseconds& target) {
  section.Value(name, "SECONDS", help, [&target](auto& option, auto& value) {
    target = std::chrono::milliseconds(std::llround(1e3 * ParseReal(option, value, kSecondsRange)));
  });
}

void AddSize(Section& section, const std::string& name, const std::string& help, size_t& target) {
  section.Value(name, "SIZE", help,
                [&target](auto& option, auto& value) { target = ParseSize(option, value); });
}

// An empty value is most likely a shell variable that was not set.
std::string NotEmpty(const std::string& option, const std::string& value) {
  if (value.empty()) FailWrongCall("{} needs a value, but is empty", option);
  return value;
}

template <typename Target>
void AddText(Section& section, const std::string& name, const char* type, const std::string& help,
             Target& target) {
  section.Value(name, type, help,
                [&target](auto& option, auto& value) { target = NotEmpty(option, value); });
}

template <typename Item>
void AddList(Section& section, const std::string& name, const char* type, const std::string& help,
             std::vector<Item>& list) {
  const auto add = [&list](auto& option, auto& value) {
    list.emplace_back(NotEmpty(option, value));
  };
  section.Value(name, type, help, add).repeatable = true;
}

}  // namespace

void DefineServe(OptionTable& command, Arguments& arguments) {
  server::ServerOptions& options = arguments.server;
  AddModel(command, arguments);
  AddProjector(command, arguments);
  AddQuantize(command, arguments);

  Section serving(command, "Server");
  AddText(serving, "--host", "ADDRESS", "Default: 127.0.0.1", options.http.host);
  serving.Integer("--port", "Default: 8080; 0 takes a free one", 0, kMaxPort, options.http.port);
  AddText(serving, "--name", "NAME", "What replies call the model. Default: from -m",
          options.model_name);
  serving.Flag("--think", "Reason first, unless a request says otherwise", options.think);
  AddSeconds(serving, "--idle-unload", "Free the model's memory after this long unused",
             options.idle_unload);
  AddText(serving, "--cache-dir", "FOLDER", "Keep conversations here, across restarts too",
          arguments.engine.disk_cache_folder);
  AddSize(serving, "--cache-size", "Limit on that folder. Default: 16G",
          arguments.engine.disk_cache_bytes);

  Section access(command, "Access (each --allow may be repeated)");
  AddText(access, "--api-key", "KEY", "Ask clients for this key. Default: CULET_API_KEY",
          options.access.api_key);
  AddList(access, "--allow-origin", "ORIGIN", "Let this site's pages call, or any with '*'",
          options.access.origins);
  AddList(access, "--allow-host", "NAME", "Answer to this name too, or to any with '*'",
          options.access.hosts);
  AddList(access, "--allow-media-host", "NAME", "Fetch media from it, or any public one with '*'",
          options.media.hosts);
  AddList(access, "--allow-media-folder", "FOLDER", "Read media from files in it",
          options.media.folders);

  Section limits(command, "Limits");
  limits.Integer("--max-queue", "Requests that may wait. Default: 256", 1, kMaxWaiting,
                 options.max_queue);
  limits.Integer("--max-connections", "Default: 1024", 1, kMaxWaiting,
                 options.http.max_connections);
  AddSize(limits, "--max-body", "Of one request. Default: 128M", options.http.max_body_bytes);
  AddSize(limits, "--request-memory", "Of --memory, for bodies and media. Default: up to 1G",
          options.http.request_memory_bytes);
  AddSeconds(limits, "--client-timeout", "For an idle or slow client. Default: 60",
             options.http.client_timeout);
  AddSeconds(limits, "--ping-interval", "Longest silence in a stream. Default: 3",
             options.http.ping_interval);

  AddEngine(command, arguments.engine);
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
  if (options.model_name.empty()) options.model_name = DefaultName(arguments.model);
  const OpenedModel model(OpenToRun(arguments));
  // The model's usual drafter is taken only if it fits in the engine's share.
  Arguments shared = arguments;
  shared.engine.retention = Retention::kEverything;
  server::ShareMemory(*model.checkpoint, model.RequireTokenizer().size(), shared.engine,
                      options.http);
  const EngineOptions engine = WithDrafting(shared, *model.checkpoint);

  server::Server server(model.checkpoint, model.tokenizer, engine, options);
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
