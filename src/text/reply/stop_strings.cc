#include "text/reply/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace culet {

StopStrings::Matcher::Matcher(std::string stop)
    : string(std::move(stop)), fallback(string.size() + 1) {
  for (size_t i = 1; i < string.size(); ++i) fallback[i + 1] = Advance(fallback[i], string[i]);
}

size_t StopStrings::Matcher::Advance(size_t length, char byte) const {
  while (length > 0 && string[length] != byte) length = fallback[length];
  return string[length] == byte ? length + 1 : 0;
}

StopStrings::StopStrings(std::vector<std::string> strings) {
  for (std::string& string : strings) {
    if (string.empty()) FailWrongCall("a stop string is empty; give some text, or leave it out");
    if (!IsValidUtf8(string)) FailWrongCall("stop string \"{}\" is not UTF-8", RepairUtf8(string));
    matchers_.emplace_back(std::move(string));
  }
}

std::string StopStrings::Push(std::string_view text) {
  if (stopped()) return {};
  for (const char byte : text) {
    held_ += byte;
    size_t found = 0;
    for (Matcher& matcher : matchers_) {
      matcher.matched = matcher.Advance(matcher.matched, byte);
      if (matcher.matched == matcher.string.size()) found = std::max(found, matcher.matched);
    }
    if (found > 0) {
      found_ = held_.substr(held_.size() - found);
      held_.resize(held_.size() - found);
      return Finish();
    }
  }
  size_t doubtful = 0;
  for (const Matcher& matcher : matchers_) doubtful = std::max(doubtful, matcher.matched);
  std::string safe = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::Finish() {
  for (Matcher& matcher : matchers_) matcher.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace culet
