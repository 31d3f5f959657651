#include <fmt/format.h>

#include "checkpoint/encoders/media.h"
#include "cli/commands.h"
#include "cli/run/model_path.h"
#include "cli/run/prompt.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/token_label.h"

namespace culet {

int RunTokenize(const Arguments& arguments) {
  const Prompt prompt = ReadPrompt(arguments.prompt);
  Checkpoint checkpoint = DescribeCheckpoint(ResolveModel(arguments.model, /*metadata_only=*/true));
  if (arguments.projector) UseProjector(checkpoint, *arguments.projector);
  // A folder's config tells whether it sees; a GGUF model's projector may not be downloaded yet.
  const PromptOptions options = {.check_encoder = checkpoint.container != "GGUF"};
  const OpenedModel model(std::move(checkpoint));
  const std::vector<TokenId> ids = EncodePrompt(prompt, model, options).ids;
  if (arguments.json) {
    Print("{{\"ids\":[{}]}}\n", fmt::join(ids, ","));
  } else if (arguments.pieces) {
    const Tokenizer& tokenizer = model.RequireTokenizer();
    for (const TokenId id : ids) Print("{}\t{}\n", id, TokenLabel(&tokenizer, id));
  } else {
    Print("[{}]\n", fmt::join(ids, ", "));
  }
  return kExitSuccess;
}

}  // namespace culet
