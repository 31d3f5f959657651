// Replies in the words of OpenAI's chat and text completions.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/core/answer.h"

namespace culet::server {

struct ReplyForm {
  int choices = 1;  // In all.
  bool logprobs = false;
  bool include_usage = false;  // At the end of a stream.
  std::set<std::string> free_text_tools;
};

struct CompletionPrompt {
  std::string text;
  std::vector<TokenId> ids;
  bool added_bos = false;  // The first id stands for nothing in the text.
};

// Both take the notices that `call` has so far.
std::unique_ptr<ReplyWriter> NewChatWriter(const ApiCall& call, const ReplyForm& form);
std::unique_ptr<ReplyWriter> NewCompletionWriter(const ApiCall& call, const ReplyForm& form,
                                                 std::vector<CompletionPrompt> prompts, bool echo);

}  // namespace culet::server
