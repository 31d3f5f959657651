// What a request demands of the form of its reply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace culet {

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired };

struct CallableTool {
  std::string name;
  std::string parameters;  // A JSON schema, or empty.
  bool strict = false;
  std::string source;  // Names the schema in errors.
};

// A strict schema is enforced in full or refused. Of another, what can be enforced is.
struct OutputRules {
  std::string answer_schema;  // Empty: free text.
  bool answer_is_strict = false;
  std::string answer_source = "the schema";
  std::vector<CallableTool> tools;  // Under a named choice, that tool alone.
  ToolChoice tool_choice = ToolChoice::kAuto;
  bool may_think = false;  // Before a reply whose form is fixed.
  // Told of the memory that compiling is about to add. To refuse it, it throws what is no Error.
  std::function<void(size_t bytes)> reserve;

  bool empty() const {
    return answer_schema.empty() && tools.empty() && tool_choice == ToolChoice::kAuto;
  }
};

}  // namespace culet
