// Reads the tools of OpenAI's Responses API, and the choice among them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/protocols/pieces.h"
#include "server/protocols/responses/responses_reply.h"
#include "server/protocols/tool_set.h"

namespace culet::server {

class ResponseTools {
 public:
  explicit ResponseTools(Omissions& omissions) : omissions_(omissions) {}

  // The request's own list, whose names must differ.
  void ReadDeclared(const JsonField& tools);
  // A list in the history. Returns the names that the model may now call.
  std::vector<std::string> ReadAdded(const JsonField& tools);
  // The `tools` of a configuration_update.
  void ReadUpdate(const JsonField& update);

  void MoveTo(Conversation& conversation, ResponseForm& form);

 private:
  // `group` is the namespace that lists the tool, or null.
  void Define(const JsonField& tool, const JsonField* group, std::vector<std::string>& names);
  void Offer(const JsonField& reference, bool offered);

  Omissions& omissions_;
  ToolSet tools_;
  std::map<std::string, OfferedTool> forms_;
  bool may_redefine_ = false;
};

// Of a call to a function or custom tool, or a reference to one.
std::string CalledName(const JsonField& item);

// The conversation has its tools already.
void ReadResponseToolChoice(const JsonField& choice, Conversation& conversation);

}  // namespace culet::server
