// Lets the Python tests reach the text module.
//   text_driver VOCABULARY < requests > answers      (one JSON object a line)
// VOCABULARY is a tokenizer.json, or a file *.scores of {"pieces", "kinds", "scores"}.
#include <iostream>

#include "base/error.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "text/chat.h"
#include "text/reply_parser.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace culet {
namespace {

Vocabulary LoadVocabulary(const std::filesystem::path& path) {
  if (path.extension() != ".scores") {
    return ParseTokenizerJson(MappedFile(path).text(), path.string());
  }
  const Json file = ReadJsonFile(path);
  return {.pieces = file.at("pieces").get<std::vector<std::string>>(),
          .kinds = file.at("kinds").get<std::vector<PieceKind>>(),
          .scores = file.at("scores").get<std::vector<float>>()};
}

Json Chat(const Tokenizer& tokenizer, const Json& body, std::string_view format_name) {
  const ChatFormat format = format_name == "small"   ? ChatFormat::kGemma4Small
                            : format_name == "large" ? ChatFormat::kGemma4Large
                                                     : ChatFormat::kGemma3;
  const ChatRequest request = ParseChatRequest(body);
  std::string text;
  bool has_media = false;
  for (const PromptPiece& piece : RenderChat(request, format)) {
    text += piece.text;
    has_media = has_media || piece.kind == PromptPiece::Kind::kMedia;
  }
  return {{"text", text},
          {"ids", has_media ? Json() : Json(EncodeChat(tokenizer, request, format))}};
}

Json Calls(const Tokenizer& tokenizer, const std::vector<TokenId>& reply) {
  ReplyParser parser(tokenizer, {}, /*raw=*/false);
  for (const TokenId token : reply) parser.Push(token);
  parser.Finish();
  Json calls = Json::array();
  for (const ParsedCall& call : parser.calls()) {
    calls.push_back(Json::array({call.name, call.arguments}));
  }
  return calls;
}

Json Answer(const Tokenizer& tokenizer, const Json& request) {
  const std::string action = request.at("action");
  const Json& input = request.at("input");
  if (action == "encode") return tokenizer.Encode(input.get<std::string>());
  if (action == "encode_raw") return tokenizer.EncodeRaw(input.get<std::string>());
  if (action == "decode") return tokenizer.Decode(input.get<std::vector<TokenId>>());
  if (action == "calls") return Calls(tokenizer, input.get<std::vector<TokenId>>());
  if (action == "strip") return std::string(TrimSpace(input.get<std::string>()));
  if (action == "lower") return ToLower(input.get<std::string>());
  if (action == "upper") return ToUpper(input.get<std::string>());
  return Chat(tokenizer, input, action);
}

void Serve(const Tokenizer& tokenizer) {
  for (std::string line; std::getline(std::cin, line);) {
    Json answer;
    try {
      answer["result"] = Answer(tokenizer, ParseJson(line, "the request"));
    } catch (const Error& error) {
      answer["error"] = error.what();
    }
    std::cout << DumpJson(answer) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) try {
  if (argc != 2) culet::Fail("usage: text_driver VOCABULARY");
  std::ios::sync_with_stdio(false);
  culet::Serve(culet::Tokenizer(culet::LoadVocabulary(argv[1])));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
