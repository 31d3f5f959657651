// A chat body that grows by calls, with the files that its messages may name.
#pragma once

#include <culet/culet.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "api/loaded_model.h"
#include "base/json.h"

namespace culet::api {

class ChatBody {
 public:
  explicit ChatBody(std::string_view json);

  void AddMessage(const std::string& role);
  void AddText(const std::string& text);
  void AddMedia(culet_media_kind kind, const std::string& source);
  void Attach(const std::string& name, MediaFile file);

  // Decodes the media. The request has no callbacks yet.
  Request Compile(const LoadedModel& model, std::function<bool()> is_cancelled) const;

 private:
  Json& LastContent();
  void AddPart(Json part);
  void RefuseUnknownFields() const;
  MediaFile Attachment(const std::string& name) const;

  Json body_;
  std::map<std::string, MediaFile> attachments_;
};

}  // namespace culet::api
