#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/model_path.h"
#include "cli/prompt.h"
#include "cli/terminal.h"
#include "cli/token_label.h"

namespace culet {

int RunTokenize(const Arguments& arguments) {
  const Prompt prompt = ReadPrompt(arguments.prompt);
  const OpenedModel model(
      DescribeCheckpoint(ResolveModel(arguments.model, /*metadata_only=*/true)));
  const std::vector<TokenId> ids = EncodePrompt(prompt, model);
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
