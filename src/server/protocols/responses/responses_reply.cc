#include "server/protocols/responses/responses_reply.h"

#include "server/protocols/block_writer.h"
#include "text/schema/python_value.h"

namespace culet::server {
namespace {

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const ApiCall& call, ResponseForm form)
      : tools_(std::move(form.tools)), response_(std::move(form.settings)) {
    response_.update({{"id", NewId("resp_")},
                      {"object", "response"},
                      {"created_at", UnixTime()},
                      {"model", call.context.options.model_name},
                      {"status", "in_progress"},
                      {"store", false},
                      {"error", nullptr},
                      {"incomplete_details", nullptr},
                      {"output", Json::array()},
                      {"usage", nullptr}});
    if (!call.notices.empty()) response_["notices"] = call.notices;
  }

  std::string StartEvents() override {
    const std::string created = Emit("created", {{"response", response_}});
    return created + Emit("in_progress", {{"response", response_}});
  }

  std::string EndEvents(const Usage& usage) override {
    Complete(usage);
    return Emit(response_["status"].get<std::string>(), {{"response", response_}});
  }

 private:
  std::string OpenEvents(const Block& block) override {
    std::string events = Emit("output_item.added", {{"output_index", block.index},
                                                    {"item", Item(block, /*closed=*/false)}});
    if (block.kind == Block::Kind::kCall) return events;
    return events + EmitAbout(block, "content_part.added", "part", Part(block));
  }

  // Free text is a JSON string within the arguments, and can be read only once they are whole.
  std::string GrowEvents(const Block& block, const std::string& added) override {
    return IsCustom(block) ? "" : EmitAbout(block, Topic(block) + ".delta", "delta", added);
  }

  std::string CloseEvents(const Block& block) override {
    const Json item = Item(block, /*closed=*/true);
    const std::string done = Topic(block) + ".done";
    std::string events;
    if (IsCustom(block)) {
      events += EmitAbout(block, Topic(block) + ".delta", "delta", item["input"]);
      events += EmitAbout(block, done, "input", item["input"]);
    } else if (block.kind == Block::Kind::kCall) {
      events += EmitAbout(block, done, "arguments", block.text);
    } else {
      events += EmitAbout(block, done, "text", block.text);
      events += EmitAbout(block, "content_part.done", "part", Part(block));
    }
    return events + Emit("output_item.done", {{"output_index", block.index}, {"item", item}});
  }

  std::string Whole(const Usage& usage) override {
    Complete(usage);
    return DumpJson(response_);
  }

  void Complete(const Usage& usage) {
    for (const Block& block : blocks_) response_["output"].push_back(Item(block, /*closed=*/true));
    response_["status"] = cut_short() ? "incomplete" : "completed";
    if (cut_short()) {
      response_["incomplete_details"]["reason"] = finish_reason_ == FinishReason::kLength
                                                      ? "max_output_tokens"
                                                      : FinishReasonName(finish_reason_);
    }
    if (!finish_message_.empty()) response_["finish_message"] = finish_message_;
    response_["usage"] = {{"input_tokens", usage.prompt_tokens},
                          {"input_tokens_details",
                           {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                          {"output_tokens", usage.completion_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
  }

  bool cut_short() const {
    return finish_reason_ != FinishReason::kStop && finish_reason_ != FinishReason::kToolCalls;
  }

  std::string Emit(const std::string& what, Json data) {
    const std::string type = "response." + what;
    data["type"] = type;
    data["sequence_number"] = sequence_++;
    return NamedEvent(type, DumpJson(data));
  }

  std::string EmitAbout(const Block& block, const std::string& what, const char* key, Json value) {
    Json data = {
        {"item_id", ItemId(block)}, {"output_index", block.index}, {key, std::move(value)}};
    if (block.kind != Block::Kind::kCall) data["content_index"] = 0;
    if (what.starts_with("output_text")) data["logprobs"] = Json::array();
    return Emit(what, std::move(data));
  }

  OfferedTool ToolOf(const Block& block) const {
    const auto found = tools_.find(block.name);
    return found == tools_.end() ? OfferedTool{block.name} : found->second;
  }

  bool IsCustom(const Block& block) const {
    return block.kind == Block::Kind::kCall && ToolOf(block).is_custom;
  }

  std::string Topic(const Block& block) const {
    if (block.kind == Block::Kind::kText) return "output_text";
    if (block.kind == Block::Kind::kReasoning) return "reasoning_text";
    return IsCustom(block) ? "custom_tool_call_input" : "function_call_arguments";
  }

  std::string ItemId(const Block& block) const {
    if (block.kind == Block::Kind::kText) return "msg_" + block.id;
    if (block.kind == Block::Kind::kReasoning) return "rs_" + block.id;
    return (IsCustom(block) ? "ctc_" : "fc_") + block.id;
  }

  static Json Part(const Block& block) {
    if (block.kind != Block::Kind::kText) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
  }

  Json Item(const Block& block, bool closed) const {
    Json item = {{"id", ItemId(block)}};
    bool whole = !cut_short() || &block != &blocks_.back();
    if (block.kind == Block::Kind::kCall) {
      const OfferedTool tool = ToolOf(block);
      const Json arguments = Json::parse(block.text, nullptr, /*allow_exceptions=*/false);
      whole = !arguments.is_discarded();
      item["type"] = tool.is_custom ? "custom_tool_call" : "function_call";
      item["call_id"] = "call_" + block.id;
      item["name"] = tool.name;
      if (!tool.group.empty()) item["namespace"] = tool.group;
      const Json& input = MemberOrNull(arguments, "input");
      item[tool.is_custom ? "input" : "arguments"] =
          tool.is_custom && input.is_string() ? input : Json(block.text);
    } else {
      const bool is_text = block.kind == Block::Kind::kText;
      item["type"] = is_text ? "message" : "reasoning";
      item[is_text ? "role" : "summary"] = is_text ? Json("assistant") : Json::array();
      item["content"] = Json::array();
      if (closed) item["content"].push_back(Part(block));
    }
    item["status"] = !closed ? "in_progress" : whole ? "completed" : "incomplete";
    return item;
  }

  const std::map<std::string, OfferedTool> tools_;
  Json response_;
  int64_t sequence_ = 0;
};

}  // namespace

std::unique_ptr<ReplyWriter> NewResponseWriter(const ApiCall& call, ResponseForm form) {
  return std::make_unique<ResponseWriter>(call, std::move(form));
}

}  // namespace culet::server
