#include "engine/request/output_fields.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/json.h"
#include "text/grammar/schema_compiler.h"
#include "text/schema/python_value.h"

namespace culet {
namespace {

bool ReadStrict(const Json& holder, const std::string& path) {
  const Json& strict = MemberOrNull(holder, "strict");
  if (strict.is_null()) return false;
  if (!strict.is_boolean()) RefuseField(path + ".strict", "true or false", strict);
  return strict.get<bool>();
}

// `choice` is {"type": "function", "function": {"name": ...}}.
std::string ReadChosenName(const Json& choice, const std::string& path, const OutputRules& rules) {
  if (MemberOrNull(choice, "type") != "function") {
    RefuseField(path + ".type", "\"function\"", MemberOrNull(choice, "type"));
  }
  const Json& name = MemberOrNull(MemberOrNull(choice, "function"), "name");
  if (std::ranges::none_of(rules.tools, [&](const auto& tool) { return name == tool.name; })) {
    RefuseField(path + ".function.name", "the name of one of the request's tools", name);
  }
  return name.get<std::string>();
}

void KeepTools(const std::set<std::string>& names, OutputRules& rules) {
  std::erase_if(rules.tools, [&](const CallableTool& tool) { return !names.contains(tool.name); });
}

void ReadAllowedTools(const Json& allowed, OutputRules& rules) {
  const std::string path = "tool_choice.allowed_tools";
  const Json& mode = MemberOrNull(allowed, "mode");
  if (mode != "auto" && mode != "required") RefuseField(path + ".mode", "auto or required", mode);
  const Json& tools = MemberOrNull(allowed, "tools");
  if (!tools.is_array()) RefuseField(path + ".tools", "a list", tools);
  std::set<std::string> names;
  for (size_t i = 0; i < tools.size(); ++i) {
    names.insert(ReadChosenName(tools[i], fmt::format("{}.tools[{}]", path, i), rules));
  }
  KeepTools(names, rules);
  if (mode == "required") {
    rules.tool_choice = ToolChoice::kRequired;
  } else if (names.empty()) {
    rules.tool_choice = ToolChoice::kNone;
  }
}

}  // namespace

const char* const kResponseFormatSchema = R"({
  "type": "object", "required": ["type"],
  "properties": {
    "type": {"enum": ["text", "json_object", "json_schema"]},
    "json_schema": {
      "type": ["object", "null"],
      "properties": {
        "schema": {"type": ["object", "boolean", "null"]},
        "strict": {"type": ["boolean", "null"]}}}}})";

const char* const kToolChoiceSchema = R"({"anyOf": [
  {"enum": ["none", "auto", "required"]},
  {"type": "object", "required": ["type", "function"],
   "properties": {
     "type": {"const": "function"},
     "function": {
       "type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}}},
  {"type": "object", "required": ["type", "allowed_tools"],
   "properties": {
     "type": {"const": "allowed_tools"},
     "allowed_tools": {
       "type": "object", "required": ["mode", "tools"],
       "properties": {
         "mode": {"enum": ["auto", "required"]},
         "tools": {"type": "array", "items": {"type": "object"}}}}}}]})";

void ReadResponseFormat(const Json& format, GenerationSettings& settings) {
  if (!format.is_object()) RefuseField("response_format", "an object", format);
  OutputRules& rules = settings.rules;
  const Json& type = MemberOrNull(format, "type");
  const Json& holder = MemberOrNull(format, "json_schema");
  if (type != "text" && type != "json_object" && type != "json_schema") {
    RefuseField("response_format.type", "text, json_object or json_schema", type);
  }
  if (type == "json_schema" ? !holder.is_object() : !holder.is_null()) {
    RefuseField("response_format.json_schema",
                type == "json_schema" ? "an object" : "left out unless the type is json_schema",
                holder);
  }
  if (type == "text") return;

  // llama.cpp's clients put a schema beside the type json_object.
  const Json& schema = MemberOrNull(holder.is_null() ? format : holder, "schema");
  const std::string path = holder.is_null() ? "response_format" : "response_format.json_schema";
  rules.answer_source = path + ".schema";
  if (!schema.is_null() && !schema.is_object() && !schema.is_boolean()) {
    RefuseField(rules.answer_source, "a JSON schema", schema);
  }
  rules.answer_schema = schema.is_null() ? std::string(kAnyObjectSchema) : DumpJson(schema);
  rules.answer_is_strict = ReadStrict(holder, path);
}

void ReadTools(const Json& tools, const ChatRequest& chat, OutputRules& rules) {
  for (size_t i = 0; i < chat.tools.size(); ++i) {
    const std::string path = fmt::format("tools[{}].function", i);
    const bool strict = i < tools.size() && ReadStrict(MemberOrNull(tools[i], "function"), path);
    rules.tools.push_back(
        {chat.tools[i].name, chat.tools[i].parameters, strict, path + ".parameters"});
  }
}

void ReadToolChoice(const Json& choice, GenerationSettings& settings) {
  OutputRules& rules = settings.rules;
  if (MemberOrNull(choice, "type") == "allowed_tools") {
    ReadAllowedTools(MemberOrNull(choice, "allowed_tools"), rules);
  } else if (choice.is_object()) {
    KeepTools({ReadChosenName(choice, "tool_choice", rules)}, rules);
    rules.tool_choice = ToolChoice::kRequired;
    settings.request.max_tool_calls = 1;
  } else if (choice == "none") {
    rules.tool_choice = ToolChoice::kNone;
  } else if (choice == "required") {
    rules.tool_choice = ToolChoice::kRequired;
  } else if (choice != "auto") {
    RefuseField("tool_choice", "none, auto, required or an object that names a tool", choice);
  }
  if (rules.tool_choice == ToolChoice::kRequired && rules.tools.empty()) {
    RefuseField("tool_choice", "none or auto when there is no tool to call", choice);
  }
}

}  // namespace culet
