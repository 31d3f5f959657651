// The files that a conversation's media parts name.
#pragma once

#include <map>
#include <string>

#include "media/media_file.h"
#include "text/chat/chat.h"

namespace culet {

// Files are opened early, so that a wrong name costs no download, and only once, as a pipe must be.
class AttachedFiles {
 public:
  bool Has(const std::string& name) const { return files_.contains(name); }
  void Add(const std::string& name, MediaFile file);
  // Opens a path, a file: URL or a data URL. Returns a name for the file as it is now.
  std::string AddCopy(const std::string& source);
  // Opens the paths and file: URLs that a conversation names, and that are not attached yet.
  void AddAll(const ChatRequest& chat);

  MediaFile Get(const std::string& name) const;

 private:
  std::map<std::string, MediaFile> files_;
};

}  // namespace culet
