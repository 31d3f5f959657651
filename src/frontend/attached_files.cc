#include "frontend/attached_files.h"

#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace culet {
namespace {

MediaFile OpenSource(const std::string& source) {
  constexpr std::string_view kFileScheme = "file://";
  if (IsDataUrl(source)) return MediaFile::FromDataUrl(source, "a data URL");
  if (source.starts_with("http://") || source.starts_with("https://")) {
    Fail("{:.200}: the command line fetches no media; download it, and give its path", source);
  }
  return MediaFile::Open(
      source.starts_with(kFileScheme) ? DecodePercents(source.substr(kFileScheme.size())) : source);
}

}  // namespace

void AttachedFiles::Add(const std::string& name, MediaFile file) {
  if (name.empty() || IsDataUrl(name)) {
    FailWrongCall("an attachment's name cannot be empty or start with 'data:'");
  }
  if (!files_.emplace(name, std::move(file)).second) {
    FailWrongCall("the request has an attachment named '{}' already", name);
  }
}

std::string AttachedFiles::AddCopy(const std::string& source) {
  std::string name = std::to_string(files_.size());
  Add(name, OpenSource(source));
  return name;
}

void AttachedFiles::AddAll(const ChatRequest& chat) {
  const auto open = [this](const ContentPart& part, const std::string& source) {
    if (source.empty() || IsDataUrl(source) || Has(source)) return;
    try {
      Add(source, OpenSource(source));
    } catch (const Error& error) {
      Fail("{}: {}", part.field, error.what());
    }
  };
  for (const ChatMessage& message : chat.messages) {
    for (const ContentPart& part : message.parts) {
      if (part.kind != ContentPart::Kind::kText) open(part, part.text);
      for (const std::string& frame : part.frames) open(part, frame);
    }
  }
}

MediaFile AttachedFiles::Get(const std::string& name) const {
  if (!Has(name)) {
    Fail("expected a data URL or an attachment, but nothing is attached as '{:.80}'", name);
  }
  return files_.at(name);
}

}  // namespace culet
