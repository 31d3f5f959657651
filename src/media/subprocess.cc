#include "media/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <limits>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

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

int64_t FileSizeLimit() {
  rlimit limit = {};
  constexpr auto kNone = std::numeric_limits<int64_t>::max();
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return kNone;
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, kNone));
}

// Ends its process, unless that has ended.
class ChildProcess {
 public:
  explicit ChildProcess(pid_t id) : id_(id) {}
  ~ChildProcess() {
    if (ended_) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, &status_, 0) < 0 && errno == EINTR) {
    }
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  bool HasEnded() { return ended_ = waitpid(id_, &status_, WNOHANG) != 0; }
  bool succeeded() const { return status_ == 0; }
  void Signal(int number) const { kill(id_, number); }

  // Resident, less the libraries that it shares. 0 where the system does not tell.
  size_t OwnBytes() const {
#ifdef __APPLE__
    rusage_info_v0 usage = {};
    proc_pid_rusage(id_, RUSAGE_INFO_V0, reinterpret_cast<rusage_info_t*>(&usage));
    return usage.ri_phys_footprint;
#else
    size_t mapped = 0;
    size_t resident = 0;
    size_t shared = 0;
    std::ifstream(fmt::format("/proc/{}/statm", id_)) >> mapped >> resident >> shared;
    return (resident - std::min(shared, resident)) * sysconf(_SC_PAGESIZE);
#endif
  }

 private:
  pid_t id_;
  int status_ = -1;
  bool ended_ = false;
};

}  // namespace

Subprocesses::Subprocesses(const MediaFile& input, ProgramWatch watch)
    : name_(input.name()), watch_(std::move(watch)), input_(std::make_unique<TemporaryFile>()) {
  // A write beyond the limit raises a signal, which a library may not set aside.
  if (input.size() > FileSizeLimit()) {
    Fail("{}: its temporary copy would take {}, but 'ulimit -f' limits a file to {}; raise that",
         name_, HumanBytes(input.size()), HumanBytes(FileSizeLimit()));
  }
  constexpr int64_t kBlockBytes = 1 << 20;
  for (int64_t at = 0; at < input.size(); at += kBlockBytes) {
    input_->Append(input.Read(at, kBlockBytes));
  }
}

Subprocesses::~Subprocesses() = default;

ProgramResult Subprocesses::Run(std::vector<std::string> words,
                                std::chrono::milliseconds time_limit, int64_t max_output_bytes) {
  using Ending = ProgramResult::Ending;
  using Clock = std::chrono::steady_clock;
  constexpr size_t kStepBytes = 4 << 20;
  size_t announced = 3 * kStepBytes;
  if (watch_.need) watch_.need(announced);
  TemporaryFile output;
  TemporaryFile errors;
  lseek(input_->descriptor(), 0, SEEK_SET);
  pid_t id = 0;
  const int error =
      Spawn(words, input_->descriptor(), output.descriptor(), errors.descriptor(), id);
  if (error == ENOENT) return {Ending::kNotInstalled};
  if (error != 0) Fail("{}: cannot run {}: {}", name_, words[0], std::strerror(error));

  ChildProcess child(id);
  auto deadline = Clock::now() + time_limit;
  const auto written = [&] { return output.size() + errors.size(); };
  while (!child.HasEnded()) {
    if (written() > max_output_bytes) return {Ending::kTooMuchOutput};
    if (Clock::now() > deadline) return {Ending::kTooSlow};
    if (watch_.poll) watch_.poll();
    // Temporary files often lie in memory.
    if (const size_t taken = child.OwnBytes() + written(); watch_.need && taken > announced) {
      const auto stopped = Clock::now();
      child.Signal(SIGSTOP);
      watch_.need(announced = taken + kStepBytes);
      child.Signal(SIGCONT);
      deadline += Clock::now() - stopped;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (written() > max_output_bytes) return {Ending::kTooMuchOutput};
  // Where the signal is ignored, a program may go on without its output and still succeed.
  if (std::max(output.size(), errors.size()) >= FileSizeLimit()) return {Ending::kFileSizeLimit};
  if (watch_.need) watch_.need(2 * written());
  return {child.succeeded() ? Ending::kSucceeded : Ending::kFailed, output.ReadAll(),
          errors.ReadAll()};
}

}  // namespace culet
