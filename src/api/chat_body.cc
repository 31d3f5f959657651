#include "api/chat_body.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json_field.h"
#include "base/utf8.h"
#include "engine/request/request_fields.h"

namespace culet::api {
namespace {

// Besides the conversation's and GenerationFields(). The last two are ignored, so that a server's
// body can be used as it is.
constexpr std::string_view kOtherFields[] = {"cache_salt", "model", "stream"};

const char* PartType(culet_media_kind kind) {
  switch (kind) {
    case CULET_MEDIA_IMAGE:
      return "image";
    case CULET_MEDIA_VIDEO:
      return "video";
    case CULET_MEDIA_AUDIO:
      return "audio";
    case CULET_MEDIA_PDF:
      return "file";
  }
  FailWrongCall("{} is no culet_media_kind", static_cast<int>(kind));
}

Json TextPart(Json text) { return {{"type", "text"}, {"text", std::move(text)}}; }

}  // namespace

ChatBody::ChatBody(std::string_view json) : body_(ParseJson(json, "the body")) {
  const JsonField messages = JsonField(body_, "")["messages"];
  for (const JsonField& message : messages.Items()) {
    if (!message.value().is_object()) message.Refuse("an object");
  }
  RefuseUnknownFields();
}

void ChatBody::RefuseUnknownFields() const {
  for (const auto& [name, value] : body_.get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::count(kOtherFields, name) > 0 ||
        std::ranges::count(kChatRequestFields, name) > 0 ||
        std::ranges::count(GenerationFields(BodyKind::kChat), name, &FieldSpec::name) > 0) {
      continue;
    }
    Fail("a request has no field '{:.60}'", name);
  }
}

void ChatBody::AddMessage(const std::string& role) {
  body_["messages"].push_back(Json{{"role", role}});
}

Json& ChatBody::LastContent() {
  Json& messages = body_["messages"];
  if (messages.empty()) FailWrongCall("the request has no message to add to; add one first");
  return messages.back()["content"];
}

void ChatBody::AddPart(Json part) {
  Json& content = LastContent();
  if (content.is_string()) content = Json::array({TextPart(content)});
  if (!content.is_array() && !content.is_null()) {
    FailWrongCall("the last message's content is {}, which cannot be added to",
                  content.type_name());
  }
  content.push_back(std::move(part));
}

// Texts in a row are one part, since the chat format trims each.
void ChatBody::AddText(const std::string& text) {
  if (const size_t bad = FindInvalidUtf8(text); bad != std::string_view::npos) {
    FailWrongCall("the text is not UTF-8 at byte {}", bad);
  }
  Json& content = LastContent();
  if (content.is_null()) content = "";
  Json* last = &content;
  if (content.is_array() && !content.empty() && content.back().contains("text")) {
    last = &content.back()["text"];
  }
  if (!last->is_string()) return AddPart(TextPart(text));
  last->get_ref<std::string&>() += text;
}

void ChatBody::AddMedia(culet_media_kind kind, const std::string& source) {
  const char* type = PartType(kind);
  if (!attachments_.contains(source)) Attach(source, MediaFile::Open(source));
  AddPart({{"type", type}, {type, source}});
}

void ChatBody::Attach(const std::string& name, MediaFile file) {
  if (name.empty() || IsDataUrl(name)) {
    FailWrongCall("an attachment's name cannot be empty or start with 'data:'");
  }
  if (!attachments_.emplace(name, std::move(file)).second) {
    FailWrongCall("the request has an attachment named '{}' already", name);
  }
}

MediaFile ChatBody::Attachment(const std::string& name) const {
  const auto found = attachments_.find(name);
  if (found == attachments_.end()) {
    Fail("expected a data URL or an attachment, but nothing is attached as '{:.80}'", name);
  }
  return found->second;
}

Request ChatBody::Compile(const LoadedModel& model, std::function<bool()> is_cancelled) const {
  ChatRequest chat = ParseChatRequest(body_);
  Request request = CompileRequest(ReadChatFields(body_, chat), *model.tokenizer);
  request.cache_salt = JsonField(body_, "")["cache_salt"].StringOr("");
  PreparedPrompt prompt =
      model.builder.Build(chat, {.open = [&](const std::string& name) { return Attachment(name); },
                                 .max_tokens = model.MaxTokens(),
                                 .is_cancelled = std::move(is_cancelled)});
  request.prompt = std::move(prompt.ids);
  request.media = std::move(prompt.media);
  return request;
}

}  // namespace culet::api
