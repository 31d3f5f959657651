// The tools that the model is offered, which a history may add to and take from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json_field.h"
#include "frontend/conversation.h"

namespace culet::server {

class ToolSet {
 public:
  // Takes the place of any tool of that name. Returns whether there was none. `source` names the
  // schema in errors.
  bool Define(Tool tool, bool strict, std::string source);

  // Returns whether there is such a tool.
  bool Offer(const std::string& name, bool offered);
  // The same, of all whose names start so.
  bool OfferAll(const std::string& prefix, bool offered);

  // Those that are offered, in the order of their first definitions.
  void MoveTo(Conversation& conversation);

 private:
  struct Defined {
    Tool tool;
    bool strict = false;
    std::string source;
    bool offered = true;
  };

  std::vector<Defined> tools_;
  std::map<std::string, size_t> places_;  // By name.
  size_t text_bytes_ = 0;
  size_t changes_ = 0;
};

// Those that are not empty, with a blank line between them.
std::string JoinParagraphs(std::vector<std::string> paragraphs);

}  // namespace culet::server
