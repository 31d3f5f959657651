// Reads a tool call in Gemma 4's notation, call:NAME{key:value,...}, as it arrives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/call_hints.h"

namespace culet {

// Also accepts what the models write by mistake: no "call", a prefix before a declared name, round
// brackets, "=", and bare, single-quoted or double-quoted strings. The result does not depend on
// how the text is cut.
class CallReader {
 public:
  enum class Status : uint8_t { kReading, kComplete, kUnreadable };

  // `hints` must outlive it.
  explicit CallReader(const CallHints& hints) : hints_(&hints) {}

  // `text` is whole characters, and kQuoteByte for the quote token.
  void Push(std::string_view text);
  // There is no more text.
  void Finish();

  Status status() const { return status_; }
  // Empty until the arguments start.
  const std::string& name() const { return name_; }
  // The arguments as JSON, from where the last call left off. Numbers keep their digits.
  std::string TakeJson();
  // What follows a complete call.
  std::string_view rest() const { return std::string_view(text_).substr(read_); }

 private:
  enum class Step : uint8_t {
    kName,
    kAfterParenthesis,
    kItem,  // Or the end of the list.
    kKeyString,
    kSeparator,
    kValue,
    kValueString,
    kAfterValue,
    kLastParenthesis,
  };

  // Each of these returns false if it has to wait for more text, or gives up.
  bool Advance();
  bool ReadName();
  bool ReadItem(char first);
  bool ReadBareKey();
  bool ReadValue(char first);
  bool ReadBareValue();
  bool ReadString();
  bool Open(char closer);
  bool Close();
  bool Go(size_t bytes, Step step);
  bool GiveUp();

  void WriteCharacters(std::string_view text);

  const CallHints* hints_;
  std::string text_;
  size_t read_ = 0;
  bool finished_ = false;
  Status status_ = Status::kReading;
  Step step_ = Step::kName;
  std::string closers_;  // Of the open lists.
  bool in_parentheses_ = false;
  bool needs_comma_ = false;  // It is written only once an item follows it.
  char quote_ = 0;            // That ends the string being read.
  std::string name_;
  std::string json_;
};

}  // namespace culet
