#include "engine/prompt/prompt_builder.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/encoders/media.h"
#include "engine/prompt/media_part.h"
#include "engine/request/refusal.h"
#include "media/limits.h"

namespace culet {

// One for each media part of the latest prompt.
class MediaMemo {
 public:
  struct Entry {
    ContentPart source;
    MediaPart part;
    MediaPart sound_track;  // Has no blocks unless one is heard.
  };

  MediaOptions options;
  std::vector<Entry> entries;
};

std::shared_ptr<MediaMemo> NewMediaMemo() { return std::make_shared<MediaMemo>(); }

namespace {

using Kind = ContentPart::Kind;

struct Attachment {
  const ContentPart* source = nullptr;
  size_t message = 0;
  MediaPart part;
  MediaPart sound_track;
};

// Writes the ids. Text is tokenized only up to the next control token, as the reference does.
class PromptEncoder {
 public:
  PromptEncoder(const Checkpoint& checkpoint, const Tokenizer& tokenizer)
      : checkpoint_(checkpoint), tokenizer_(tokenizer) {}

  PreparedPrompt Encode(std::span<const PromptPiece> pieces,
                        std::span<const MediaPart* const> parts) {
    size_t next = 0;
    for (const PromptPiece& piece : pieces) {
      if (piece.kind == PromptPiece::Kind::kText) {
        text_ += piece.text;
      } else if (piece.kind == PromptPiece::Kind::kControl) {
        Add(ControlToken(tokenizer_, piece.text));
      } else {
        const MediaPart& part = *parts[next++];
        for (const MediaBlock& block : part.blocks) Add(block);
        text_ += part.after;
      }
    }
    if (next != parts.size()) Fail("the chat format has no place for one of the media parts");
    EndText();
    return std::move(prompt_);
  }

 private:
  void EndText() {
    const std::vector<TokenId> ids = tokenizer_.Encode(std::exchange(text_, {}));
    prompt_.ids.insert(prompt_.ids.end(), ids.begin(), ids.end());
  }

  void Add(TokenId id) {
    if (!text_.empty()) EndText();
    prompt_.ids.push_back(id);
  }

  void Add(const MediaBlock& block) {
    const MediaConfig& config = MediaConfigOf(checkpoint_);
    const bool heard = block.kind == MediaKind::kAudio;
    const TokenId seen_slot =
        block.kind == MediaKind::kImage ? config.image_slot : config.video_slot;
    text_ += block.before;
    Add(heard ? config.begin_audio : config.begin_image);
    prompt_.media.push_back({static_cast<int>(prompt_.ids.size()), block.input});
    prompt_.ids.insert(prompt_.ids.end(), block.tokens, heard ? config.audio_slot : seen_slot);
    Add(heard ? config.end_audio : config.end_image);
  }

  const Checkpoint& checkpoint_;
  const Tokenizer& tokenizer_;
  PreparedPrompt prompt_;
  std::string text_;
};

// The media parts of one request, from their sources to their pixels and samples.
class Attachments {
 public:
  Attachments(const Checkpoint& checkpoint, const ChatRequest& request,
              const PromptOptions& options)
      : checkpoint_(checkpoint),
        request_(request),
        options_(options),
        measurer_(checkpoint, request.media, options.check_encoder) {
    for (size_t i = 0; i < request.messages.size(); ++i) {
      for (const ContentPart& part : request.messages[i].parts) {
        if (part.kind != Kind::kText) all_.push_back({&part, i});
      }
    }
    if (std::ssize(all_) > kMaxMediaParts) {
      Fail("messages: expected at most {} media parts, found {}", kMaxMediaParts, all_.size());
    }
  }

  bool empty() const { return all_.empty(); }

  void Measure() {
    for (size_t i = 0; i < all_.size(); ++i) {
      Attachment& attachment = all_[i];
      const ContentPart& source = *attachment.source;
      // Measuring sound decodes it, which must end once the prompt cannot fit.
      if (source.kind == Kind::kAudio || request_.media.video_audio)
        CheckLength(Slots(), "at least ");
      if (!Recall(i)) Naming(source, [&] { Measure(source, attachment); });
    }
  }

  void CheckLength(int64_t tokens, const char* bound = "") const {
    if (!options_.max_tokens || tokens <= *options_.max_tokens) return;
    throw Refusal({.needed_tokens = tokens, .limit_tokens = *options_.max_tokens},
                  fmt::format("the prompt has {}{} tokens, {}{} of them for media, but the context "
                              "is {} tokens; give less media, lower {} or {}, or raise {}",
                              bound, tokens, bound, Slots(), *options_.max_tokens,
                              Spell("image_tokens"), Spell("max_frames"), Spell("context")));
  }

  void Decode() {
    if (options_.reserve) options_.reserve(BytesToDecode());
    for (Attachment& attachment : all_) {
      MediaPart& part = attachment.part;
      for (size_t i = 0; part.decode && i < part.blocks.size(); ++i) {
        Naming(*attachment.source, [&] { part.decode(i, part.blocks[i]); });
      }
      part.decode = nullptr;  // Closes its files and decoders.
    }
    if (!options_.memo) return;
    *options_.memo = {.options = request_.media};
    for (const Attachment& attachment : all_) {
      options_.memo->entries.push_back(
          {*attachment.source, attachment.part, attachment.sound_track});
    }
  }

  // A sound track goes at the end of its message, since the models hear best after the text.
  std::vector<PromptPiece> Render(ChatFormat format) const {
    std::optional<ChatRequest> extended;
    for (const Attachment& attachment : all_) {
      if (attachment.sound_track.blocks.empty()) continue;
      if (!extended) extended = request_;
      extended->messages[attachment.message].parts.push_back({Kind::kAudio});
    }
    return RenderChat(extended ? *extended : request_, format);
  }

  // One for each placeholder that Render() writes.
  std::vector<const MediaPart*> Parts() const {
    std::vector<const MediaPart*> parts;
    for (size_t first = 0, end = 0; first < all_.size(); first = end) {
      for (; end < all_.size() && all_[end].message == all_[first].message; ++end) {
        parts.push_back(&all_[end].part);
      }
      for (size_t i = first; i < end; ++i) {
        if (!all_[i].sound_track.blocks.empty()) parts.push_back(&all_[i].sound_track);
      }
    }
    return parts;
  }

 private:
  int64_t Slots() const {
    int64_t slots = 0;
    for (const MediaPart* part : Parts()) {
      for (const MediaBlock& block : part->blocks) slots += block.tokens;
    }
    return slots;
  }

  // Every result, and the decoder that takes the most.
  size_t BytesToDecode() const {
    size_t results = 0;
    size_t decoder = 0;
    for (const Attachment& attachment : all_) {
      if (!attachment.part.decode) continue;
      results += attachment.part.decoded_bytes;
      decoder = std::max(decoder, attachment.part.decoder_bytes);
    }
    return results + decoder;
  }

  bool Recall(size_t index) {
    const MediaMemo* memo = options_.memo.get();
    if (memo == nullptr || memo->options != request_.media || index >= memo->entries.size() ||
        memo->entries[index].source != *all_[index].source) {
      return false;
    }
    all_[index].part = memo->entries[index].part;
    all_[index].sound_track = memo->entries[index].sound_track;
    return true;
  }

  void Naming(const ContentPart& source, const std::function<void()>& work) const {
    if (options_.is_cancelled && options_.is_cancelled()) Fail("interrupted");
    try {
      work();
    } catch (const Error& error) {
      if (source.field.empty() || std::string_view(error.what()).starts_with(source.field)) throw;
      throw Error(error.kind(), fmt::format("{}: {}", source.field, error.what()));
    }
  }

  MediaFile Open(const std::string& source, const std::string& field) const {
    if (IsDataUrl(source))
      return MediaFile::FromDataUrl(source, field.empty() ? "a data URL" : field);
    if (source.empty()) Fail("expected a URL or data for the media, found none");
    if (!options_.open) Fail("expected a data URL, found '{:.80}'", source);
    return options_.open(source);
  }

  void Measure(const ContentPart& source, Attachment& attachment) const {
    if (!source.frames.empty()) {
      std::vector<MediaFile> files;
      files.reserve(source.frames.size());
      for (const std::string& frame : source.frames) {
        files.push_back(Open(frame, fmt::format("{}.video[{}]", source.field, files.size())));
      }
      attachment.part = measurer_.Frames(files, source);
      return;
    }
    const MediaFile file = Open(source.text, source.field);
    if (source.kind == Kind::kImage) attachment.part = measurer_.Picture(file, source.detail);
    if (source.kind == Kind::kDocument) attachment.part = measurer_.Document(file, source.detail);
    if (source.kind == Kind::kAudio) attachment.part = measurer_.Sound(file, options_.reserve);
    if (source.kind == Kind::kVideo) {
      attachment.part = measurer_.Video(file, source.detail);
      attachment.sound_track = SoundTrack(file, attachment.part.has_sound_track);
    }
  }

  MediaPart SoundTrack(const MediaFile& file, bool exists) const {
    const bool wanted = request_.media.video_audio;
    if (!exists) {
      if (wanted) Notice("{}: it has no sound track to add", file.name());
    } else if (options_.check_encoder && !CanHear(checkpoint_)) {
      Notice("{}: its sound track was left out, since this model cannot hear", file.name());
    } else if (!wanted) {
      Notice("{}: its sound track was left out; {} adds it", file.name(), Spell("video_audio"));
    } else {
      return measurer_.Sound(file, options_.reserve);
    }
    return {};
  }

  const Checkpoint& checkpoint_;
  const ChatRequest& request_;
  const PromptOptions& options_;
  MediaMeasurer measurer_;
  std::vector<Attachment> all_;
};

ChatFormat FormatOf(const ModelConfig& config) {
  if (config.family == Family::kGemma3) return ChatFormat::kGemma3;
  return config.per_layer_width > 0 ? ChatFormat::kGemma4Small : ChatFormat::kGemma4Large;
}

}  // namespace

PromptBuilder::PromptBuilder(std::shared_ptr<const Checkpoint> checkpoint,
                             std::shared_ptr<const Tokenizer> tokenizer)
    : checkpoint_(std::move(checkpoint)),
      tokenizer_(std::move(tokenizer)),
      format_(FormatOf(checkpoint_->config)) {
  if (!tokenizer_) Fail("{} has no tokenizer; add its tokenizer.json", checkpoint_->path.string());
  if (IsForeignTemplate(checkpoint_->chat_template, format_)) {
    Warn(
        "{} has a chat template that is not Gemma's, but Gemma's format is used; if replies are "
        "poor, write the prompt in the model's own format and use {}",
        checkpoint_->path.string(), Spell("raw"));
  }
}

PreparedPrompt PromptBuilder::Build(const ChatRequest& request,
                                    const PromptOptions& options) const {
  Attachments attachments(*checkpoint_, request, options);
  if (attachments.empty()) return {EncodeChat(*tokenizer_, request, format_)};
  attachments.Measure();
  const std::vector<PromptPiece> pieces = attachments.Render(format_);
  const auto encode = [&] {
    return PromptEncoder(*checkpoint_, *tokenizer_).Encode(pieces, attachments.Parts());
  };
  if (options.max_tokens) attachments.CheckLength(std::ssize(encode().ids));
  attachments.Decode();
  return encode();
}

PreparedPrompt PromptBuilder::BuildWithSound(const std::string& text,
                                             std::vector<float> samples) const {
  const MediaMeasurer measurer(*checkpoint_, {}, /*check_encoder=*/true);
  const MediaPart sound = {.blocks = {measurer.SoundPiece(std::move(samples))}};
  ChatRequest request = {.messages = {TextMessage("user", text)}};
  request.messages[0].parts.push_back({Kind::kAudio});
  const MediaPart* const parts[] = {&sound};
  return PromptEncoder(*checkpoint_, *tokenizer_).Encode(RenderChat(request, format_), parts);
}

}  // namespace culet
