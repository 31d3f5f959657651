#include "text/reply/reply_parser.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/utf8.h"
#include "text/notation.h"
#include "text/reply/call_reader.h"
#include "text/special_tokens.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr std::string_view kThoughtWord = "thought";
constexpr std::string_view kCallWord = "call:";
constexpr size_t kMaxHeldSpaces = 16;  // Before what may be a call without its opener.

// The names in the prompt's declarations, each of which starts `declaration:NAME{description:`.
std::vector<std::string> DeclaredTools(const Tokenizer& tokenizer,
                                       std::span<const TokenId> prompt) {
  constexpr std::string_view kBefore = "declaration:";
  const std::optional<TokenId> opener = tokenizer.Find(special::kToolOpen);
  std::vector<std::string> names;
  for (auto at = prompt.begin(); at != prompt.end();) {
    if (*at++ != opener) continue;
    const auto end =
        std::find_if(at, prompt.end(), [&](TokenId token) { return tokenizer.IsControl(token); });
    const std::string head = tokenizer.Decode({at, end});
    if (head.starts_with(kBefore)) {
      names.push_back(head.substr(kBefore.size(), head.rfind('{') - kBefore.size()));
    }
  }
  return names;
}

// A call's text as the model wrote it.
std::string SpellQuotes(std::string_view call) {
  std::string text;
  for (const char& c : call) text += c == kQuoteByte ? special::kQuote : std::string_view(&c, 1);
  return text;
}

}  // namespace

class ReplyParser::State {
 public:
  State(Tokenizer tokenizer, std::span<const TokenId> prompt, bool raw, const CallHints* hints)
      : tokenizer_(std::move(tokenizer)), raw_(raw), place_(raw ? Place::kText : Place::kOpening) {
    if (raw) return;
    if (hints != nullptr) {
      hints_ = *hints;
    } else {
      hints_.unmarked_names = hints_.names = DeclaredTools(tokenizer_, prompt);
    }
    // The prompt's last control token tells whether it ends inside a thought.
    size_t start = prompt.size();
    while (start > 0 && !tokenizer_.IsControl(prompt[start - 1])) --start;
    if (start > 0 && tokenizer_.Bytes(prompt[start - 1]) == special::kChannelOpen) {
      place_ = Place::kLabel;
      AddText(tokenizer_.Decode(prompt.subspan(start)));
      output_ = {};
    }
  }

  Output Push(TokenId token) {
    const std::string bytes = tokenizer_.Bytes(token);
    if (!raw_ && tokenizer_.IsControl(token)) {
      AddText(decoder_.Finish());
      AddControl(bytes);
    } else {
      AddText(decoder_.Push(bytes));
    }
    return std::exchange(output_, {});
  }

  Output Finish() {
    AddText(decoder_.Finish());
    MoveTo(Place::kText);
    return std::exchange(output_, {});
  }

  const std::vector<ParsedCall>& calls() const { return calls_; }
  int complete_calls() const { return complete_calls_; }
  bool lost_a_call() const { return lost_a_call_; }
  bool in_channel() const { return place_ == Place::kLabel || in_thought(); }
  bool in_thought() const { return place_ == Place::kThought; }

 private:
  // In all places but kThought and kText, text waits in `held_`.
  enum class Place : uint8_t {
    kLabel,  // After a channel opener, until "thought\n" has passed.
    kThought,
    kOpening,  // Where text starts, until it cannot be a label or a call that lacks its opener.
    kText,
    kCall,
    kBareCall,  // A call to a declared tool, with no opener.
  };

  bool InCall() const { return place_ == Place::kCall || place_ == Place::kBareCall; }

  void AddText(std::string_view text) {
    if (place_ == Place::kThought) {
      output_.reasoning += text;
    } else if (place_ == Place::kText) {
      output_.text += text;
    } else if (InCall()) {
      AddToCall(text);
    } else {
      held_ += text;
      if (place_ == Place::kLabel) SettleLabel();
      if (place_ == Place::kOpening) SettleOpening();
    }
  }

  void SettleLabel() {
    if (held_.starts_with(special::kThoughtLabel)) {
      held_.erase(0, special::kThoughtLabel.size());
    } else if (special::kThoughtLabel.starts_with(held_)) {
      return;
    }
    output_.reasoning += std::exchange(held_, {});
    place_ = Place::kThought;
  }

  void SettleOpening() {
    if (special::kThoughtLabel.starts_with(held_)) return;
    const size_t spaces = std::min(held_.find_first_not_of(" \n"), held_.size());
    const std::string_view start = std::string_view(held_).substr(spaces);
    bool may_be_call = false;
    for (const std::string& name : hints_.unmarked_names) {
      const std::string head = std::string(kCallWord) + name + '{';
      if (start.starts_with(head)) {
        place_ = Place::kBareCall;
        reader_.emplace(hints_);
        return AddToCall(std::exchange(held_, {}));
      }
      may_be_call = may_be_call || head.starts_with(start);
    }
    if (!may_be_call || spaces > kMaxHeldSpaces) MoveTo(Place::kText);
  }

  void AddControl(std::string_view name) {
    if (name == special::kQuote) {
      AddText(InCall() ? std::string_view(&kQuoteByte, 1) : "\"");
    } else if (name == special::kChannelOpen || name == special::kChannelClose) {
      // Next to a marker, a lone label is one whose opener was left out.
      if (place_ == Place::kOpening && TrimSpace(held_) == kThoughtWord) held_.clear();
      MoveTo(name == special::kChannelOpen ? Place::kLabel : Place::kOpening);
    } else if (name == special::kCallOpen) {
      // A doubled opener starts one call, and spaces before a call are no text.
      if ((InCall() || place_ == Place::kOpening) && TrimSpace(held_).empty()) {
        held_.clear();
        place_ = Place::kOpening;
      }
      MoveTo(Place::kCall);
      reader_.emplace(hints_);
      call_has_begun_ = follows_call_ = false;
    } else if (name == special::kCallClose && InCall()) {
      EndCall(name);
      place_ = Place::kOpening;
    } else if (InCall()) {
      AddText(name);
    }
    // Elsewhere no other control token has a meaning, and none is text.
  }

  // Leaves the present place, releasing what it held.
  void MoveTo(Place place) {
    if (InCall()) {
      EndCall("");
    } else if (place_ == Place::kOpening) {
      output_.text += held_;
    } else if (held_ != kThoughtWord) {
      output_.reasoning += held_;
    }
    held_.clear();
    place_ = place;
  }

  // `held_` has the text since the last complete call, which another may follow with no marker.
  void AddToCall(std::string_view text) {
    held_ += text;
    if (reader_) reader_->Push(text);
    while (reader_ ? PassOnCall() : StartNextCall()) {
    }
  }

  bool StartNextCall() {
    const size_t start = std::min(held_.find_first_not_of(" \n"), held_.size());
    if (held_.compare(start, kCallWord.size(), kCallWord) != 0) {
      if (!held_.starts_with(',') || std::exchange(dropped_comma_, true)) return false;
      held_.erase(0, 1);
      return true;
    }
    reader_.emplace(hints_).Push(held_);
    return true;
  }

  // Returns whether the call is now complete.
  bool PassOnCall() {
    if (reader_->name().empty()) return false;
    CallPiece piece = {.arguments = reader_->TakeJson()};
    if (!std::exchange(call_has_begun_, true)) calls_.push_back({piece.name = reader_->name()});
    piece.index = static_cast<int>(calls_.size()) - 1;
    calls_.back().arguments += piece.arguments;
    if (!piece.name.empty() || !piece.arguments.empty()) output_.calls.push_back(std::move(piece));
    if (reader_->status() != CallReader::Status::kComplete) return false;
    calls_.back().complete = follows_call_ = true;
    ++complete_calls_;
    held_ = reader_->rest();
    reader_.reset();
    call_has_begun_ = dropped_comma_ = false;
    return true;
  }

  void EndCall(std::string_view closer) {
    while (reader_) {
      reader_->Finish();
      if (!PassOnCall()) break;
      AddToCall({});
    }
    if (reader_) {
      lost_a_call_ = true;
      if (place_ == Place::kCall && !follows_call_) output_.text += special::kCallOpen;
      output_.text.append(SpellQuotes(held_)).append(closer);
    } else if (!TrimSpace(held_).empty()) {
      output_.text += SpellQuotes(held_);
    }
    held_.clear();
    reader_.reset();
    call_has_begun_ = follows_call_ = false;
  }

  Tokenizer tokenizer_;
  bool raw_;
  Place place_;
  CallHints hints_;
  Utf8Decoder decoder_;
  std::string held_;
  Output output_;  // Since the last Push.
  std::vector<ParsedCall> calls_;
  int complete_calls_ = 0;
  bool lost_a_call_ = false;

  // Between a call's markers.
  std::optional<CallReader> reader_;  // Unset after a complete call.
  bool call_has_begun_ = false;       // The reader's call is the last of `calls_`.
  bool follows_call_ = false;
  bool dropped_comma_ = false;
};

ReplyParser::ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt, bool raw,
                         const CallHints* hints)
    : state_(std::make_unique<State>(tokenizer, prompt, raw, hints)) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyParser::Output ReplyParser::Push(TokenId token) { return state_->Push(token); }

ReplyParser::Output ReplyParser::Finish() { return state_->Finish(); }

const std::vector<ParsedCall>& ReplyParser::calls() const { return state_->calls(); }

int ReplyParser::complete_calls() const { return state_->complete_calls(); }

bool ReplyParser::lost_a_call() const { return state_->lost_a_call(); }

bool ReplyParser::in_channel() const { return state_->in_channel(); }

bool ReplyParser::in_thought() const { return state_->in_thought(); }

}  // namespace culet
