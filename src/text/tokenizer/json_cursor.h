// Reads JSON front to back without building a tree, several times as fast as ParseJson. Parsing
// the 32 MB tokenizer.json is part of every start.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace culet {

class JsonCursor {
 public:
  // `source` names the text in errors. Both must outlive the cursor.
  JsonCursor(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  // The first character of the next value; zero at the end of the text.
  char Peek() {
    while (at_ < text_.size() && IsSpace(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  // Calls `read_value(key)` for each member; it must consume the value.
  template <typename Function>
  void ReadObject(const Function& read_value) {
    std::string key;
    ReadList('{', '}', [&] {
      key.clear();
      AppendString(key);
      Expect(':');
      read_value(std::string_view(key));
    });
  }

  template <typename Function>
  void ReadArray(const Function& read_element) {
    ReadList('[', ']', read_element);
  }

  void AppendString(std::string& out);
  std::string ReadString();
  int64_t ReadInteger();
  bool ReadBoolean();
  void SkipValue();
  void ExpectEnd();

  // Fails with the source and the line before `problem`.
  [[noreturn]] void Refuse(std::string_view problem) const;

 private:
  static constexpr int kMaxDepth = 64;

  static bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

  template <typename Function>
  void ReadList(char open, char close, const Function& read_item) {
    Expect(open);
    if (++depth_ > kMaxDepth) RefuseDepth();
    if (!Take(close)) {
      do {
        read_item();
      } while (Take(','));
      Expect(close);
    }
    --depth_;
  }

  bool Take(char c) {
    if (Peek() != c) return false;
    ++at_;
    return true;
  }

  void Expect(char c) {
    if (!Take(c)) RefuseUnexpected(std::string{'\'', c, '\''});
  }

  bool TakeWord(std::string_view word);
  void AppendEscape(std::string& out);
  char32_t ReadHexUnit();
  [[noreturn]] void RefuseUnexpected(std::string_view expected) const;
  [[noreturn]] void RefuseDepth() const;

  std::string_view text_;
  std::string_view source_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace culet
