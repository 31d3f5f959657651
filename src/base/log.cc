#include "base/log.h"

#include <cstdio>
#include <mutex>

namespace culet {
namespace {

std::mutex sink_mutex;
LogSink current_sink;
thread_local const LogSink* captured = nullptr;

}  // namespace

LogSink SetLogSink(LogSink sink) {
  const std::lock_guard lock(sink_mutex);
  return std::exchange(current_sink, std::move(sink));
}

LogCapture::LogCapture(LogSink sink)
    : sink_(std::move(sink)), outer_(std::exchange(captured, &sink_)) {}

LogCapture::~LogCapture() { captured = outer_; }

void Log(LogLevel level, std::string_view message) {
  if (captured != nullptr) return (*captured)(level, message);
  const std::lock_guard lock(sink_mutex);
  if (current_sink) {
    current_sink(level, message);
    return;
  }
  const std::string line =
      fmt::format("culet: {}{}\n", level == LogLevel::kWarning ? "warning: " : "", message);
  std::fputs(line.c_str(), stderr);
}

}  // namespace culet
