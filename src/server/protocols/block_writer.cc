#include "server/protocols/block_writer.h"

namespace culet::server {

Block& BlockWriter::NewBlock(Block::Kind kind, const std::string& name) {
  blocks_.push_back({kind, static_cast<int>(blocks_.size()), NewId(""), name});
  return blocks_.back();
}

std::string BlockWriter::Grow(Block::Kind kind, const std::string& name, const std::string& added) {
  if (name.empty() && added.empty()) return {};
  std::string events;
  if (blocks_.empty() || blocks_.back().kind != kind || !name.empty()) {
    if (!blocks_.empty()) events = CloseEvents(blocks_.back());
    events += OpenEvents(NewBlock(kind, name));
  }
  blocks_.back().text += added;
  return added.empty() ? events : events + GrowEvents(blocks_.back(), added);
}

std::string BlockWriter::DeltaEvents(int /*choice*/, const Delta& delta) {
  // The rest of a call that is open comes before whatever follows that call.
  const bool continues = !delta.calls.empty() && delta.calls.front().name.empty();
  std::string events = continues ? Grow(Block::Kind::kCall, {}, delta.calls.front().arguments) : "";
  events += Grow(Block::Kind::kReasoning, {}, delta.reasoning);
  events += Grow(Block::Kind::kText, {}, delta.text);
  for (const ToolCallDelta& call : std::span(delta.calls).subspan(continues ? 1 : 0)) {
    events += Grow(Block::Kind::kCall, call.name, call.arguments);
  }
  return events;
}

void BlockWriter::NoteEnd(const Reply& reply) {
  finish_reason_ = reply.finish_reason;
  finish_message_ = reply.error;
  stop_string_ = reply.stop_string;
}

std::string BlockWriter::ChoiceEndEvents(int /*choice*/, const Reply& reply) {
  NoteEnd(reply);
  return blocks_.empty() ? "" : CloseEvents(blocks_.back());
}

std::string BlockWriter::WholeBody(std::span<const Reply> replies, const Usage& usage) {
  const Reply& reply = replies.front();
  NoteEnd(reply);
  if (!reply.reasoning.empty()) NewBlock(Block::Kind::kReasoning, {}).text = reply.reasoning;
  if (!reply.text.empty()) NewBlock(Block::Kind::kText, {}).text = reply.text;
  for (const ToolCallText& call : reply.tool_calls) {
    if (call.complete) NewBlock(Block::Kind::kCall, call.name).text = call.arguments;
  }
  return Whole(usage);
}

}  // namespace culet::server
