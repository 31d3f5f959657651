// A chat body that grows by calls, with the files that its messages may name.
#pragma once

#include <culet/culet.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "frontend/conversation.h"

namespace culet::api {

class ChatBody {
 public:
  explicit ChatBody(std::string_view json);

  void AddMessage(const std::string& role);
  void AddText(const std::string& text);
  void AddMedia(culet_media_kind kind, const std::string& source);
  void Attach(const std::string& name, MediaFile file) { files_.Add(name, std::move(file)); }

  Conversation Read() const;

 private:
  Json& LastContent();
  void AddPart(Json part);

  Json body_;
  AttachedFiles files_;
};

}  // namespace culet::api
