#include "engine/prompt/length_advice.h"

#include <algorithm>
#include <utility>

#include "base/spelling.h"

namespace culet {

void AddRemedies(const ContentPart& source, const DecodedMedia& media, int picture_budget,
                 std::vector<std::string>& remedies) {
  using Kind = ContentPart::Kind;
  const auto add = [&](std::string remedy) {
    if (std::ranges::count(remedies, remedy) == 0) remedies.push_back(std::move(remedy));
  };
  const MediaPart& part = media.part;
  if (source.kind == Kind::kAudio) return add("give a shorter recording");
  // A part's own setting overrides the request's.
  if (part.pages > 1) {
    add("choose fewer pages with " + (source.pages ? SpellAsKey("pages") : Spell("pdf_pages")));
  }
  if (part.blocks.empty()) return;
  if (part.has_text) {
    add("read only the text with " +
        (source.text_only.has_value() ? SpellAsKey("text_only") : Spell("pdf_text_only")));
  }
  if (source.detail == ContentPart::Detail::kHigh) add("lower " + SpellAsKey("detail"));
  if (source.kind == Kind::kVideo) {
    if (part.blocks.size() > 1) {
      add("set " + Spell("max_frames") + " below " + std::to_string(part.blocks.size()));
    }
    if (!media.sound_track.blocks.empty()) add("do without " + Spell("video_audio"));
  } else if (source.detail == ContentPart::Detail::kAuto &&
             picture_budget > std::ranges::min(kImageBudgets)) {
    add("lower " + Spell("image_tokens"));
  }
}

std::string AsAlternatives(const std::vector<std::string>& remedies) {
  std::string text;
  for (size_t i = 0; i < remedies.size(); ++i) {
    if (i > 0) text += i + 1 < remedies.size() ? ", " : ", or ";
    text += remedies[i];
  }
  return text;
}

}  // namespace culet
