// Notices and warnings. They go to standard error unless the program installs a sink.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "base/format.h"

namespace culet {

enum class LogLevel : uint8_t { kNotice, kWarning };

using LogSink = std::function<void(LogLevel, std::string_view)>;

// Returns the sink that was in place. An empty sink means standard error.
LogSink SetLogSink(LogSink sink);

void Log(LogLevel level, std::string_view message);

// While one exists, what its thread logs goes to `sink` alone. A server thus gives each client the
// notices about its own request, and keeps them out of its log.
class LogCapture {
 public:
  explicit LogCapture(LogSink sink);
  ~LogCapture();
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

 private:
  LogSink sink_;
  const LogSink* outer_;
};

template <typename... Args>
void Notice(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kNotice, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void Warn(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace culet
