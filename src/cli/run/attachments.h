// The files that go with a prompt on the command line or in a chat.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/options/arguments.h"
#include "media/media_file.h"
#include "text/chat/chat.h"

namespace culet {

// Files are opened early, so that a wrong name costs no download, and only once, as a pipe must be.
class AttachedFiles {
 public:
  // Returns the part that stands for the file as it is now.
  ContentPart Attach(const MediaArgument& argument);
  // Opens the paths and file: URLs that a request names.
  void OpenSources(const ChatRequest& request);

  // For PromptOptions::open.
  MediaFile operator()(const std::string& source) const { return files_.at(source); }

 private:
  std::map<std::string, MediaFile> files_;
};

// As the models were trained: sound after the text, and all else before it.
ChatMessage UserMessage(const std::vector<ContentPart>& media, const std::string& text);

}  // namespace culet
