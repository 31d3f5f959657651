#include "cli/run/attachments.h"

#include <cctype>
#include <string_view>

#include "base/error.h"

namespace culet {
namespace {

std::string PathOfFileUrl(std::string_view url) {
  const auto is_hex = [&](size_t at) {
    return at < url.size() && std::isxdigit(static_cast<unsigned char>(url[at])) != 0;
  };
  std::string path;
  for (size_t i = 0; i < url.size(); ++i) {
    const bool escaped = url[i] == '%' && is_hex(i + 1) && is_hex(i + 2);
    path += escaped ? static_cast<char>(std::stoi(std::string(url.substr(i + 1, 2)), nullptr, 16))
                    : url[i];
    if (escaped) i += 2;
  }
  return path;
}

MediaFile OpenSource(const std::string& source) {
  constexpr std::string_view kFileScheme = "file://";
  if (source.starts_with("http://") || source.starts_with("https://")) {
    Fail("{:.200}: the command line fetches no media; download it, and give its path", source);
  }
  return MediaFile::Open(
      source.starts_with(kFileScheme) ? PathOfFileUrl(source.substr(kFileScheme.size())) : source);
}

}  // namespace

ContentPart AttachedFiles::Attach(const MediaArgument& argument) {
  const std::string key = std::to_string(files_.size());
  files_.emplace(key, IsDataUrl(argument.path) ? MediaFile::FromDataUrl(argument.path, "a data URL")
                                               : OpenSource(argument.path));
  return {argument.kind, key};
}

void AttachedFiles::OpenSources(const ChatRequest& request) {
  const auto open = [this](const ContentPart& part, const std::string& source) {
    if (source.empty() || IsDataUrl(source) || files_.contains(source)) return;
    try {
      files_.emplace(source, OpenSource(source));
    } catch (const Error& error) {
      Fail("{}: {}", part.field, error.what());
    }
  };
  for (const ChatMessage& message : request.messages) {
    for (const ContentPart& part : message.parts) {
      if (part.kind != ContentPart::Kind::kText) open(part, part.text);
      for (const std::string& frame : part.frames) open(part, frame);
    }
  }
}

ChatMessage UserMessage(const std::vector<ContentPart>& media, const std::string& text) {
  ChatMessage message = {.role = "user"};
  for (const ContentPart& part : media) {
    if (part.kind != ContentPart::Kind::kAudio) message.parts.push_back(part);
  }
  message.parts.push_back({ContentPart::Kind::kText, text});
  for (const ContentPart& part : media) {
    if (part.kind == ContentPart::Kind::kAudio) message.parts.push_back(part);
  }
  return message;
}

}  // namespace culet
