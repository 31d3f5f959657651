// Ends streamed text at the first of some strings, which is itself not shown.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace culet {

// The result does not depend on how the text is cut: the string that is complete first wins, and
// the longest of those that end together.
class StopStrings {
 public:
  // Fails on a string that is empty or not UTF-8.
  explicit StopStrings(std::vector<std::string> strings);

  // Returns the text that is safe to show, and holds back a possible start of a stop string.
  std::string Push(std::string_view text);
  // Releases what was held back.
  std::string Finish();

  bool stopped() const { return !found_.empty(); }
  // The string that ended the text.
  const std::string& found() const { return found_; }

 private:
  // Knuth-Morris-Pratt search for one string.
  struct Matcher {
    explicit Matcher(std::string stop);
    size_t Advance(size_t length, char byte) const;

    std::string string;
    std::vector<size_t> fallback;  // By length matched, the next shorter match.
    size_t matched = 0;
  };

  std::vector<Matcher> matchers_;
  std::string held_;
  std::string found_;
};

}  // namespace culet
