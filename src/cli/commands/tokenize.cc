#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.h"
#include "cli/run/prompt.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/token_label.h"

namespace culet {

int RunTokenize(const Arguments& arguments) {
  Prompt prompt = ReadPrompt(arguments.prompt);
  const OpenedModel model = OpenModel(arguments.model, ModelExtent::kMetadata);
  // A folder's config tells whether it sees; a GGUF model's projector may not be downloaded yet.
  const PromptOptions options = {.check_encoder = model.checkpoint->container != "GGUF"};

  const std::vector<TokenId> ids = BuildPrompt(std::move(prompt), model, options).ids;
  if (arguments.json) {
    Print("{{\"ids\":[{}]}}\n", fmt::join(ids, ","));
  } else if (arguments.pieces) {
    for (const TokenId id : ids) Print("{}\t{}\n", id, TokenLabel(model.tokenizer.get(), id));
  } else {
    Print("[{}]\n", fmt::join(ids, ", "));
  }
  return kExitSuccess;
}

}  // namespace culet
