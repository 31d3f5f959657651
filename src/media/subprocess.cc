#include "media/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "base/error.h"

extern char** environ;  // macOS declares it in no header.

namespace culet {

// Files, where pipes would have to be fed and drained at once.
class Subprocesses::TemporaryFile {
 public:
  TemporaryFile() : file_(std::tmpfile(), std::fclose) {
    Check(file_ != nullptr && fcntl(descriptor(), F_SETFD, FD_CLOEXEC) == 0);
  }

  int descriptor() const { return fileno(file_.get()); }

  int64_t size() const {
    struct stat status = {};
    return fstat(descriptor(), &status) == 0 ? status.st_size : 0;
  }

  void Append(const std::string& bytes) {
    Check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() &&
          std::fflush(file_.get()) == 0);
  }

  std::string ReadAll() {
    std::string bytes(size(), '\0');
    Check(std::fseek(file_.get(), 0, SEEK_SET) == 0);
    Check(std::fread(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    return bytes;
  }

 private:
  static void Check(bool succeeded) {
    if (!succeeded) Fail("cannot use a temporary file: {}", std::strerror(errno));
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

namespace {

// Returns 0 or an error number.
int Spawn(std::vector<std::string>& words, int input, int output, int errors, pid_t& child) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);  // A server's sockets.
#endif
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Subprocesses::Subprocesses(const MediaFile& input) : input_(std::make_unique<TemporaryFile>()) {
  constexpr int64_t kBlockBytes = 1 << 20;
  for (int64_t at = 0; at < input.size(); at += kBlockBytes) {
    input_->Append(input.Read(at, kBlockBytes));
  }
}

Subprocesses::~Subprocesses() = default;

ProgramResult Subprocesses::Run(std::vector<std::string> words,
                                std::chrono::milliseconds time_limit, int64_t max_output_bytes) {
  using Ending = ProgramResult::Ending;
  TemporaryFile output;
  TemporaryFile errors;
  lseek(input_->descriptor(), 0, SEEK_SET);
  pid_t child = 0;
  const int error =
      Spawn(words, input_->descriptor(), output.descriptor(), errors.descriptor(), child);
  if (error == ENOENT) return {Ending::kNotInstalled};
  if (error != 0) Fail("cannot run {}: {}", words[0], std::strerror(error));

  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  const auto too_much = [&] { return output.size() + errors.size() > max_output_bytes; };
  int status = -1;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (too_much() || std::chrono::steady_clock::now() > deadline) {
      kill(child, SIGKILL);
      while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
      }
      return {too_much() ? Ending::kTooMuchOutput : Ending::kTooSlow};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (too_much()) return {Ending::kTooMuchOutput};
  return {status == 0 ? Ending::kSucceeded : Ending::kFailed, output.ReadAll(), errors.ReadAll()};
}

}  // namespace culet
