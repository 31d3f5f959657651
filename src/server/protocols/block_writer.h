// A reply as a series of blocks, each of which opens, grows and closes. Anthropic's messages and
// OpenAI's responses both have this form. There is one choice.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/core/answer.h"

namespace culet::server {

struct Block {
  enum class Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind;
  int index = 0;
  std::string id;    // With no prefix.
  std::string name;  // Of a call.
  std::string text;  // So far. Of a call, its arguments.
};

class BlockWriter : public ReplyWriter {
 public:
  std::string DeltaEvents(int choice, const Delta& delta) final;
  std::string ChoiceEndEvents(int choice, const Reply& reply) final;
  std::string WholeBody(std::span<const Reply> replies, const Usage& usage) final;

 protected:
  virtual std::string OpenEvents(const Block& block) = 0;
  virtual std::string GrowEvents(const Block& block, const std::string& added) = 0;
  virtual std::string CloseEvents(const Block& block) = 0;
  // Once the reply has ended.
  virtual std::string Whole(const Usage& usage) = 0;

  std::vector<Block> blocks_;
  FinishReason finish_reason_ = FinishReason::kStop;
  std::string finish_message_;
  std::optional<std::string> stop_string_;

 private:
  Block& NewBlock(Block::Kind kind, const std::string& name);
  // A name starts a new call.
  std::string Grow(Block::Kind kind, const std::string& name, const std::string& added);
  void NoteEnd(const Reply& reply);
};

}  // namespace culet::server
