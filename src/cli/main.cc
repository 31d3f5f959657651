#include <csignal>
#include <exception>
#include <new>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

namespace culet {
namespace {

// A message may quote a file, so it is no more trusted than the model's output.
void Report(std::string_view label, std::string_view message) {
  WriteText(Stream::kError, fmt::format("culet: {}{}\n", label, message));
}

// A write beyond `ulimit -f` then fails like any other. Ignoring the signal would pass on to child
// processes, whose output could then be cut short unnoticed.
void SurviveFileSizeLimit() {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGXFSZ, &action, nullptr);
}

int Main(int argc, char** argv) {
  try {
    const int status = RunCommandLine(argv[0], {argv + 1, argv + argc});
    CheckOutput();
    return status;
  } catch (const Error& error) {
    Report("error: ", error.what());
    if (Interrupted()) return kExitInterrupted;
    return error.kind() == ErrorKind::kWrongCall ? kExitWrongCall : kExitFailure;
  } catch (const std::bad_alloc&) {
    Report("error: ", "out of memory; free some, or choose a smaller model or --memory");
  } catch (const std::exception& error) {
    Report("error: ", error.what());
  }
  return kExitFailure;
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  culet::SetSpeller(culet::SpellAsFlag);
  std::signal(SIGPIPE, SIG_IGN);  // Write() sees a closed pipe, and the command winds down.
  culet::SurviveFileSizeLimit();
  culet::SetLogSink([](culet::LogLevel level, std::string_view message) {
    culet::Report(level == culet::LogLevel::kWarning ? "warning: " : "", message);
  });
  return argc > 0 ? culet::Main(argc, argv) : culet::kExitWrongCall;
}
