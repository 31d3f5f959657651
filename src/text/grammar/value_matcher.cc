#include "text/grammar/value_matcher.h"

#include <algorithm>
#include <utility>

namespace culet {
namespace {

constexpr int kMaxIndent = 4;  // For each open bracket.

bool IsWholeSpelling(const ValueForm& form, const FormProgress& progress) {
  return progress.first < progress.end &&
         std::ssize(form.spellings[progress.first].bytes) == progress.length;
}

// Keeps the spellings that go on with `byte`, and returns whether there are any.
bool NarrowSpellings(const ValueForm& form, uint8_t byte, FormProgress& progress) {
  const auto next_byte = [at = static_cast<size_t>(progress.length)](const Spelling& spelling) {
    return at < spelling.bytes.size() ? static_cast<uint8_t>(spelling.bytes[at]) : -1;
  };
  const auto all = form.spellings.begin();
  const auto found =
      std::ranges::equal_range(all + progress.first, all + progress.end, int{byte}, {}, next_byte);
  progress.first = static_cast<int>(found.begin() - all);
  progress.end = static_cast<int>(found.end() - all);
  ++progress.length;
  return !found.empty();
}

bool IsFinishedNumber(const ValueForm& form, const FormProgress& progress) {
  if (form.kind == ValueForm::Kind::kNumberConstants) return IsWholeSpelling(form, progress);
  return form.kind == ValueForm::Kind::kInteger ? progress.number.IsInteger(form.least, form.most)
                                                : progress.number.IsNumber();
}

bool IsInNumber(const MatchState& state) {
  return !state.forms.empty() && state.forms.front().phase == FormProgress::Phase::kNumber;
}

}  // namespace

// The work of one byte.
class ValueMatcher::Step {
 public:
  Step(const Grammar& grammar, uint8_t byte, MatchState& to)
      : grammar_(grammar),
        json_(grammar.notation == Notation::kJson),
        quote_(json_ ? '"' : static_cast<uint8_t>(kQuoteByte)),
        byte_(byte),
        to_(to) {}

  bool Run(const MatchState& from) {
    if (from.done) return false;
    if (IsInNumber(from) && !NumberScanner::IsNumberByte(byte_)) return EndNumber(from);
    if (json_ && from.forms.front().phase >= Phase::kOpened &&
        (byte_ == ' ' || byte_ == '\n' || byte_ == '\t')) {
      return TakeSpace(from);
    }
    to_.forms.clear();
    depth_ = from.depth;
    for (const FormProgress& progress : from.forms) Advance(progress);
    if (!to_.forms.empty()) return Settle(from.outer, from.depth);
    return !finished_.empty() ? Leave(from) : wants_value_ && Enter(from);
  }

 private:
  using Kind = ValueForm::Kind;
  using Phase = FormProgress::Phase;

  bool Fits(int choice) const { return grammar_.choices[choice].depth <= kMaxValueDepth - depth_; }

  bool Settle(const std::shared_ptr<const MatchState>& outer, int depth) {
    if (to_.outer != outer) to_.outer = outer;
    to_.depth = depth + (opened_ ? 1 : 0);
    to_.spaces = 0;
    to_.done = false;
    return true;
  }

  // One space, or a line end and its indentation: a model that is stuck cannot stall on them.
  bool TakeSpace(const MatchState& from) {
    const int limit = 1 + kMaxIndent * from.depth;
    if (from.spaces >= (byte_ == '\n' ? 1 : limit)) return false;
    to_ = from;
    to_.spaces = byte_ != '\n' && from.spaces == 0 ? limit : from.spaces + 1;
    return true;
  }

  bool EndNumber(const MatchState& from) {
    for (const FormProgress& progress : from.forms) {
      if (IsFinishedNumber(grammar_.forms[progress.form], progress)) Finish(progress);
    }
    if (finished_.empty() || !Leave(from)) return false;
    const MatchState after = std::move(to_);
    to_ = {};
    return Step(grammar_, byte_, to_).Run(after);
  }

  // The byte starts a value inside the forms of `from`.
  bool Enter(const MatchState& from) {
    std::vector<int> choices;
    for (const FormProgress& progress : from.forms) {
      if (!WantsValue(progress) || std::ranges::count(choices, progress.value) > 0) continue;
      choices.push_back(progress.value);
      for (const int index : grammar_.choices[progress.value].forms) {
        const ValueForm& form = grammar_.forms[index];
        if (form.depth > kMaxValueDepth - depth_) continue;
        AdvanceStart(form, {.form = index, .end = static_cast<int>(form.spellings.size())});
      }
    }
    return !to_.forms.empty() && Settle(std::make_shared<const MatchState>(from), from.depth);
  }

  // The byte ends the value of `from`. The forms around it go on if theirs is among the finished.
  bool Leave(const MatchState& from) {
    to_.forms.clear();
    const MatchState* outer = from.outer.get();
    if (outer == nullptr || grammar_.forms[outer->forms.front().form].kind == Kind::kCall) {
      Settle(nullptr, 0);
      to_.done = true;
      return true;
    }
    depth_ = outer->depth;
    std::ranges::sort(finished_);
    for (const FormProgress& progress : outer->forms) {
      if (!WantsValue(progress)) continue;
      // The forms of one choice are consecutive.
      const std::vector<int>& forms = grammar_.choices[progress.value].forms;
      const auto found = std::ranges::lower_bound(finished_, forms.front());
      if (found != finished_.end() && *found <= forms.back()) Keep(progress, Phase::kAfterValue);
    }
    return Settle(outer->outer, outer->depth);
  }

  bool WantsValue(const FormProgress& progress) const {
    const bool is_array = grammar_.forms[progress.form].kind == Kind::kArray;
    return (progress.phase == Phase::kBeforeValue ||
            (is_array && progress.phase == Phase::kOpened)) &&
           Fits(progress.value);
  }

  FormProgress& Keep(const FormProgress& progress, Phase phase) {
    to_.forms.push_back(progress);
    to_.forms.back().phase = phase;
    return to_.forms.back();
  }

  void Finish(const FormProgress& progress) { finished_.push_back(progress.form); }

  void Advance(const FormProgress& progress) {
    const ValueForm& form = grammar_.forms[progress.form];
    switch (progress.phase) {
      case Phase::kStart:
        return AdvanceStart(form, progress);
      case Phase::kSpelling:
        return AdvanceSpelling(form, progress);
      case Phase::kString:
        return AdvanceString(form, progress);
      case Phase::kNumber:
        return AdvanceNumber(form, progress);
      case Phase::kOtherKey:
        return AdvanceOtherKey(form, progress);
      case Phase::kBeforeColon:
        if (byte_ == ':') Keep(progress, Phase::kBeforeValue);
        return;
      case Phase::kBeforeValue:
        wants_value_ = true;
        return;
      case Phase::kOpened:
      case Phase::kAfterValue:
      case Phase::kAfterComma:
        return form.kind == Kind::kArray ? AdvanceArray(form, progress)
                                         : AdvanceObject(form, progress);
    }
  }

  void AdvanceStart(const ValueForm& form, const FormProgress& progress) {
    switch (form.kind) {
      case Kind::kConstants:
      case Kind::kCall:
        return AdvanceSpelling(form, progress);
      case Kind::kNumberConstants:
      case Kind::kInteger:
      case Kind::kNumber:
        return AdvanceNumber(form, progress);
      case Kind::kString:
        if (byte_ == quote_) Keep(progress, Phase::kString);
        return;
      case Kind::kArray:
      case Kind::kObject:
        if (static_cast<char>(byte_) != (form.kind == Kind::kArray ? '[' : '{')) return;
        opened_ = true;
        Keep(progress, Phase::kOpened).value = form.kind == Kind::kArray ? ItemAt(form, 0) : 0;
    }
  }

  void AdvanceNumber(const ValueForm& form, FormProgress progress) {
    const bool taken = form.kind == Kind::kNumberConstants ? NarrowSpellings(form, byte_, progress)
                       : form.kind == Kind::kInteger
                           ? progress.number.TakeOfInteger(byte_, form.least, form.most)
                           : progress.number.TakeOfNumber(byte_);
    if (taken) Keep(progress, Phase::kNumber);
  }

  void AdvanceString(const ValueForm& form, const FormProgress& progress) {
    const bool between = progress.string.between_characters();
    if (between && byte_ == quote_) {
      if (progress.length >= form.least) Finish(progress);
      return;
    }
    if (between && progress.length == form.most) return;
    StringScanner string = progress.string;
    if (string.Take(byte_, grammar_.notation) == StringScanner::Result::kRefused) return;
    FormProgress& next = Keep(progress, Phase::kString);
    next.string = string;
    if (between) ++next.length;
  }

  void AdvanceSpelling(const ValueForm& form, FormProgress progress) {
    if (!NarrowSpellings(form, byte_, progress)) return;
    if (form.kind == Kind::kConstants) {
      if (IsWholeSpelling(form, progress)) return Finish(progress);
      Keep(progress, Phase::kSpelling);
      return;
    }
    const int last = LastOpenProperty(form, progress);
    const auto is_open = [&](const Spelling& key) {
      return key.property >= progress.next_property && key.property <= last &&
             MayWrite(form, progress, key.property);
    };
    for (; IsWholeSpelling(form, progress); ++progress.first) {
      const Spelling& key = form.spellings[progress.first];
      if (is_open(key)) ChooseProperty(form, progress, key.property);
    }
    const auto all = form.spellings.begin();
    if (std::any_of(all + progress.first, all + progress.end, is_open)) {
      Keep(progress, Phase::kSpelling);
    }
  }

  // In order, no property may be written while a required one before it is missing.
  int LastOpenProperty(const ValueForm& form, const FormProgress& progress) const {
    const int count = static_cast<int>(form.properties.size());
    if (!json_ || progress.count == form.required) return count - 1;
    int last = progress.next_property;
    while (!form.properties[last].required) ++last;
    return last;
  }

  bool MayWrite(const ValueForm& form, const FormProgress& progress, int property) const {
    return Fits(form.properties[property].value) &&
           !(progress.written != nullptr && (*progress.written)[property]);
  }

  bool MayWriteOthers(const ValueForm& form, const FormProgress& progress) const {
    return Fits(form.others) && (!json_ || progress.count == form.required);
  }

  void ChooseProperty(const ValueForm& form, const FormProgress& progress, int property) {
    FormProgress& next = Keep(progress, json_ ? Phase::kBeforeColon : Phase::kBeforeValue);
    next.value = form.properties[property].value;
    next.count += form.properties[property].required;
    if (json_) {
      next.next_property = property + 1;
    } else if (form.kind == Kind::kObject) {
      std::vector<bool> written =
          progress.written ? *progress.written : std::vector<bool>(form.properties.size());
      written[property] = true;
      next.written = std::make_shared<const std::vector<bool>>(std::move(written));
    }
  }

  void AdvanceOtherKey(const ValueForm& form, const FormProgress& progress) {
    if (progress.string.between_characters() && static_cast<char>(byte_) == (json_ ? '"' : ':')) {
      if (std::ranges::binary_search(form.key_hashes, progress.key_hash)) return;
      Keep(progress, json_ ? Phase::kBeforeColon : Phase::kBeforeValue).value = form.others;
      return;
    }
    if (!json_ && !IsBareKeyByte(byte_)) return;
    StringScanner string = progress.string;
    const StringScanner::Result result = string.Take(byte_, grammar_.notation);
    if (result == StringScanner::Result::kRefused) return;
    FormProgress& next = Keep(progress, Phase::kOtherKey);
    next.string = string;
    if (result == StringScanner::Result::kCharacter) {
      next.key_hash = ExtendKeyHash(next.key_hash, string.character(), grammar_.notation);
    }
  }

  void AdvanceObject(const ValueForm& form, const FormProgress& progress) {
    if (byte_ == '}') {
      if (progress.phase != Phase::kAfterComma && progress.count == form.required) Finish(progress);
    } else if (progress.phase == Phase::kAfterValue) {
      if (byte_ == ',' && HasMoreKeys(form, progress)) Keep(progress, Phase::kAfterComma);
    } else if (!json_ || byte_ == '"') {
      FormProgress key = progress;
      key.length = key.first = 0;
      key.end = static_cast<int>(form.spellings.size());
      key.key_hash = kEmptyKeyHash;
      AdvanceSpelling(form, key);
      if (!MayWriteOthers(form, progress)) return;
      if (!json_) return AdvanceOtherKey(form, key);
      Keep(key, Phase::kOtherKey);
    }
  }

  bool HasMoreKeys(const ValueForm& form, const FormProgress& progress) const {
    const int last = LastOpenProperty(form, progress);
    for (int property = progress.next_property; property <= last; ++property) {
      if (MayWrite(form, progress, property)) return true;
    }
    return MayWriteOthers(form, progress);
  }

  static int ItemAt(const ValueForm& form, int index) {
    if (index >= form.most) return Grammar::kNothing;
    return index < std::ssize(form.properties) ? form.properties[index].value : form.others;
  }

  void AdvanceArray(const ValueForm& form, const FormProgress& progress) {
    const int items = progress.count + (progress.phase == Phase::kAfterValue ? 1 : 0);
    if (byte_ == ']') {
      if (items >= form.least) Finish(progress);
    } else if (progress.phase == Phase::kOpened) {
      wants_value_ = true;
    } else if (byte_ == ',' && Fits(ItemAt(form, items))) {
      FormProgress& next = Keep(progress, Phase::kBeforeValue);
      next.count = items;
      next.value = ItemAt(form, items);
    }
  }

  const Grammar& grammar_;
  const bool json_;
  const uint8_t quote_;
  const uint8_t byte_;
  MatchState& to_;
  int depth_ = 0;
  bool opened_ = false;
  bool wants_value_ = false;
  std::vector<int> finished_;  // Forms.
};

MatchState ValueMatcher::Start() const {
  MatchState state;
  for (const int index : grammar_.choices[grammar_.root].forms) {
    const ValueForm& form = grammar_.forms[index];
    if (form.depth > kMaxValueDepth) continue;
    state.forms.push_back({.form = index, .end = static_cast<int>(form.spellings.size())});
  }
  return state;
}

bool ValueMatcher::Take(const MatchState& from, uint8_t byte, MatchState& to) const {
  return Step(grammar_, byte, to).Run(from);
}

bool ValueMatcher::IsComplete(const MatchState& state) const {
  if (state.outer != nullptr || !IsInNumber(state)) return state.done;
  return std::ranges::any_of(state.forms, [this](const FormProgress& progress) {
    return IsFinishedNumber(grammar_.forms[progress.form], progress);
  });
}

TextRoom ValueMatcher::RoomIn(const FormProgress& progress, int depth) const {
  using Phase = FormProgress::Phase;
  if (!progress.string.between_characters()) return {};
  const ValueForm& form = grammar_.forms[progress.form];
  if (progress.phase == Phase::kString) {
    return {kOtherTier, static_cast<int>(form.most - progress.length)};
  }
  const bool json = grammar_.notation == Notation::kJson;
  if (progress.phase == Phase::kOtherKey) return {json ? kOtherTier : kProseTier, kNoLimit};
  // Nothing marks the start of a bare key.
  const bool before_key =
      !json && form.kind == ValueForm::Kind::kObject &&
      (progress.phase == Phase::kOpened || progress.phase == Phase::kAfterComma);
  if (before_key && grammar_.choices[form.others].depth <= kMaxValueDepth - depth) {
    return {kProseTier, kNoLimit};
  }
  return {};
}

}  // namespace culet
