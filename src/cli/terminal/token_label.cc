#include "cli/terminal/token_label.h"

#include "base/format.h"

namespace culet {

std::string TokenLabel(const Tokenizer* tokenizer, TokenId token) {
  if (tokenizer == nullptr || token >= tokenizer->size()) return fmt::format("#{}", token);
  std::string bytes = tokenizer->Bytes(token);
  if (tokenizer->IsControl(token)) return bytes;
  std::string label = "\"";
  for (const char c : bytes) {
    const auto byte = static_cast<uint8_t>(c);
    const bool part_of_a_character = byte >= 0x80 && bytes.size() == 1;
    if (c == '\n') {
      label += "\\n";
    } else if (c == '\t') {
      label += "\\t";
    } else if (c == '"' || c == '\\') {
      label += {'\\', c};
    } else if (byte < 0x20 || byte == 0x7F || part_of_a_character) {
      label += fmt::format("\\x{:02x}", byte);
    } else {
      label += c;
    }
  }
  return label + '"';
}

}  // namespace culet
