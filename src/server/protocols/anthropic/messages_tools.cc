#include "server/protocols/anthropic/messages_tools.h"

#include <optional>
#include <utility>

namespace culet::server {
namespace {

// The client runs these tools, but sends only their types: Claude has learnt their inputs.

Tool BashTool() {
  return {"bash", "Runs a command in a bash session that keeps its state between calls.",
          R"({"type":"object","properties":{
    "command":{"type":"string","description":"Needed unless restart is true."},
    "restart":{"type":"boolean","description":"Start a new session."}}})"};
}

// The editor and the memory have most of their commands in common.
Json FileCommandSchema() {
  return ParseJson(R"({"type":"object","required":["command"],"properties":{
    "command":{"type":"string","enum":["view","create","str_replace","insert"]},
    "path":{"type":"string","description":"The file or folder."},
    "view_range":{"type":"array","items":{"type":"integer"},
                  "description":"For view: the first and last line, from 1. -1 is the end."},
    "file_text":{"type":"string","description":"For create: the whole file."},
    "old_str":{"type":"string","description":"For str_replace: text that occurs exactly once."},
    "new_str":{"type":"string","description":"For str_replace: what takes its place."},
    "insert_line":{"type":"integer",
                   "description":"For insert: the line to insert after. 0 is the start."}}})",
                   "a tool's schema");
}

Tool EditorTool(std::string_view version) {
  Json schema = FileCommandSchema();
  Json& properties = schema["properties"];
  schema["required"].push_back("path");
  properties["new_str"]["description"] = "For str_replace and insert: the new text.";
  const bool is_old = version < "20250429";
  if (is_old) properties["command"]["enum"].push_back("undo_edit");
  if (version >= "20250728") {  // Its clients differ in which of the two they read.
    properties["insert_text"] = {{"type", "string"},
                                 {"description", "For insert: the same as new_str. Give both."}};
  }
  return {is_old ? "str_replace_editor" : "str_replace_based_edit_tool",
          "Views, creates and edits text files, and lists folders.", DumpJson(schema)};
}

Tool MemoryTool() {
  Json schema = FileCommandSchema();
  Json& properties = schema["properties"];
  for (const char* command : {"delete", "rename"}) properties["command"]["enum"].push_back(command);
  for (const auto& [name, description] : {std::pair("insert_text", "For insert: the new text."),
                                          {"old_path", "For rename, in place of path."},
                                          {"new_path", "For rename."}}) {
    properties[name] = {{"type", "string"}, {"description", description}};
  }
  return {"memory",
          "Keeps your notes between conversations, as files in the folder /memories. View that "
          "folder before you start a task, and note there what you will need later.",
          DumpJson(schema)};
}

Tool WaitTool(const JsonField& longest) {
  return {"wait",
          JoinParagraphs({"Waits until a tool call that is still running has a result.",
                          longest.value().is_null()
                              ? ""
                              : fmt::format("At most {} seconds.", DumpJson(longest.value()))}),
          R"({"type":"object","properties":{"timeout_seconds":{"type":"integer"}}})"};
}

// A type is a family and the date of a version.
std::optional<Tool> ToolOfType(const JsonField& tool, std::string_view type) {
  if (type == "custom") {
    return Tool{tool["name"].Name(), tool["description"].StringOr(""),
                tool["input_schema"].ObjectText()};
  }
  const std::string_view family = type.substr(0, type.rfind('_'));
  if (family == "bash") return BashTool();
  if (family == "text_editor") return EditorTool(type.substr(type.rfind('_') + 1));
  if (family == "memory") return MemoryTool();
  if (family == "wait") return WaitTool(tool["max_wait_seconds"]);
  return std::nullopt;
}

}  // namespace

bool DefineAnthropicTool(const JsonField& tool, ToolSet& tools, Omissions& omissions) {
  const std::string type = tool["type"].StringOr("custom");
  std::optional<Tool> read = ToolOfType(tool, type);
  if (!read) {
    omissions.Note(tool, fmt::format("the tool '{:.60}' is not offered, and is left out", type));
    return true;
  }
  if (!tool["name"].value().is_null()) read->name = tool["name"].Name();
  std::vector<std::string> paragraphs = {read->description};
  for (const JsonField& example : tool["input_examples"].Items()) {
    paragraphs.push_back("An example of its input: " + example.ObjectText());
  }
  read->description = JoinParagraphs(std::move(paragraphs));
  omissions.NoteOtherMembers(tool, {"name", "description", "input_schema", "input_examples",
                                    "strict", "max_wait_seconds"});
  return tools.Define(std::move(*read), tool["strict"].BooleanOr(false),
                      tool["input_schema"].path());
}

void ChangeAnthropicTools(const JsonField& block, ToolSet& tools, Omissions& omissions) {
  const bool adds = block["type"].value() == "tool_addition";
  if (!adds && block["type"].value() != "tool_removal") {
    block["type"].Refuse("tool_addition or tool_removal");
  }
  omissions.NoteOtherMembers(block, {"tool"});
  const JsonField tool = block["tool"];
  const std::string type = tool["type"].String();
  if (type == "tool_definition" && adds) {
    DefineAnthropicTool(tool["definition"], tools, omissions);
  } else if (type == "tool_reference") {
    const std::string name = tool["name"].Name();
    if (tools.Offer(name, adds)) return;
    omissions.Note(tool, fmt::format("the request defines no tool '{:.60}'", name));
  } else if (type == "mcp_tool_reference" || type == "mcp_toolset_reference") {
    omissions.Note(tool, "the tools of MCP servers are not offered");
  } else {
    tool["type"].Refuse("a reference to a tool, or the definition of one to add");
  }
}

}  // namespace culet::server
