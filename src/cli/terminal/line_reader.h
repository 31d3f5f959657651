// Lines of input: edited, with a history, on a terminal; as they come from a file or a pipe.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace culet {

struct InputLine {
  enum class Kind : uint8_t { kText, kInterrupt, kEnd };

  Kind kind = Kind::kText;
  std::string text;  // With no line end. What was pasted into a terminal may hold several lines.
};

class LineReader {
 public:
  virtual ~LineReader() = default;

  virtual InputLine Read(const std::string& prompt) = 0;
  virtual void AddToHistory(const std::string& /*text*/) {}
  virtual bool interactive() const { return false; }
};

std::unique_ptr<LineReader> OpenLineReader();

}  // namespace culet
