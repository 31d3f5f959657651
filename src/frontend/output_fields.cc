#include "frontend/output_fields.h"

#include <algorithm>
#include <set>
#include <string>

#include "frontend/field.h"
#include "text/grammar/schema_compiler.h"

namespace culet {
namespace {

void CheckToolName(const JsonField& origin, const std::string& name, const OutputRules& rules) {
  if (std::ranges::count(rules.tools, name, &CallableTool::name) > 0) return;
  RefuseField(origin.path(), "the name of one of the request's tools", origin.value());
}

void KeepTools(const std::set<std::string>& names, OutputRules& rules) {
  std::erase_if(rules.tools, [&](const CallableTool& tool) { return !names.contains(tool.name); });
}

// Of {"type": "function", "function": {"name": ...}}, or the same with "custom".
JsonField ChosenName(const JsonField& choice) {
  const JsonField type = choice["type"];
  if (type.value() != "function" && type.value() != "custom") type.Refuse("function or custom");
  return choice[type.String()]["name"];
}

void ReadAllowedTools(const JsonField& allowed, Conversation& conversation) {
  if (!allowed["tools"].value().is_array()) allowed["tools"].Refuse("a list");
  std::set<std::string> names;
  for (const JsonField& tool : allowed["tools"].Items()) {
    const JsonField name = ChosenName(tool);
    CheckToolName(name, *names.insert(name.Name()).first, conversation.rules);
  }
  AllowTools(allowed["mode"], names, conversation);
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
  {"type": "object", "required": ["type", "custom"],
   "properties": {"type": {"const": "custom"}, "custom": {"type": "object"}}},
  {"type": "object", "required": ["type", "allowed_tools"],
   "properties": {
     "type": {"const": "allowed_tools"},
     "allowed_tools": {
       "type": "object", "required": ["mode", "tools"],
       "properties": {
         "mode": {"enum": ["auto", "required"]},
         "tools": {"type": "array", "items": {"type": "object"}}}}}}]})";

void RequireSchema(const JsonField& schema, bool strict, Conversation& conversation) {
  const Json& value = schema.value();
  if (!value.is_null() && !value.is_object() && !value.is_boolean()) {
    RefuseField(schema.path(), "a JSON schema", value);
  }
  OutputRules& rules = conversation.rules;
  rules.answer_source = schema.path();
  rules.answer_schema = value.is_null() ? std::string(kAnyObjectSchema) : DumpJson(value);
  rules.answer_is_strict = strict;
}

void RequireTool(const JsonField& origin, const std::string& name, Conversation& conversation) {
  CheckToolName(origin, name, conversation.rules);
  KeepTools({name}, conversation.rules);
  conversation.rules.tool_choice = ToolChoice::kRequired;
  conversation.request.max_tool_calls = 1;
}

void ChooseTools(const JsonField& origin, ToolChoice choice, Conversation& conversation) {
  if (choice == ToolChoice::kRequired && conversation.rules.tools.empty()) {
    RefuseField(origin.path(), "auto when there is no tool to call", origin.value());
  }
  conversation.rules.tool_choice = choice;
}

void AllowTools(const JsonField& mode, const std::set<std::string>& names,
                Conversation& conversation) {
  if (mode.value() != "auto" && mode.value() != "required") mode.Refuse("auto or required");
  KeepTools(names, conversation.rules);
  if (mode.value() == "required") return ChooseTools(mode, ToolChoice::kRequired, conversation);
  if (names.empty()) ChooseTools(mode, ToolChoice::kNone, conversation);
}

void ReadResponseFormat(const JsonField& format, Conversation& conversation) {
  const JsonField type = format["type"];
  const JsonField holder = format["json_schema"];
  if (format.value().empty()) return;
  if (type.value() == "json_schema") {
    return RequireSchema(holder["schema"], holder["strict"].BooleanOr(false), conversation);
  }
  if (type.value() != "text" && type.value() != "json_object") {
    type.Refuse("text, json_object or json_schema");
  }
  if (!holder.value().is_null()) holder.Refuse("nothing, unless the type is json_schema");
  // llama.cpp's clients put a schema beside the type json_object.
  if (type.value() != "text") RequireSchema(format["schema"], /*strict=*/false, conversation);
}

void ReadToolChoice(const JsonField& choice, Conversation& conversation) {
  const Json& value = choice.value();
  if (value == "none") return ChooseTools(choice, ToolChoice::kNone, conversation);
  if (value == "required") return ChooseTools(choice, ToolChoice::kRequired, conversation);
  if (value == "auto") return;
  if (!value.is_object()) choice.Refuse("none, auto, required or an object that names a tool");
  if (choice["type"].value() == "allowed_tools") {
    return ReadAllowedTools(choice["allowed_tools"], conversation);
  }
  const JsonField name = ChosenName(choice);
  RequireTool(name, name.Name(), conversation);
}

}  // namespace culet
