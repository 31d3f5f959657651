#include "server/protocols/pieces.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/log.h"
#include "frontend/field.h"

namespace culet::server {
namespace {

constexpr size_t kMaxKindsTold = 256;

// These say nothing to a model, in any piece. SDKs add the parsed ones, and Codex the last.
bool IsBookkeeping(std::string_view name) {
  constexpr std::string_view kNames[] = {"type",
                                         "id",
                                         "status",
                                         "phase",
                                         "caller",
                                         "created_by",
                                         "signature",
                                         "fingerprint",
                                         "logprobs",
                                         "execution",
                                         "cache_control",
                                         "prompt_cache_breakpoint",
                                         "defer_loading",
                                         "eager_input_streaming",
                                         "parsed",
                                         "parsed_output",
                                         "parsed_arguments",
                                         "internal_chat_message_metadata_passthrough"};
  return std::ranges::count(kNames, name) > 0;
}

const Json::object_t& MembersOf(const JsonField& piece) {
  if (!piece.value().is_object()) piece.Refuse("an object");
  return piece.value().get_ref<const Json::object_t&>();
}

}  // namespace

void Omissions::Note(const JsonField& place, const std::string& what) {
  if (told_.size() < kMaxKindsTold && told_.insert(what).second) Warn("{}: {}", place.path(), what);
}

void Omissions::NoteOtherMembers(const JsonField& piece, MemberNames read) {
  for (const auto& [name, value] : MembersOf(piece)) {
    if (HoldsNothing(value) || value == false) continue;
    if (IsBookkeeping(name) || std::ranges::count(read, name) > 0) continue;
    Note(piece, fmt::format("the field '{:.60}' does not reach the model", name));
  }
}

ContentPart Omissions::StoredFile(const JsonField& id) {
  Note(id, "this server stores no files, so the model sees only the id; send the file's data");
  return TextPart(fmt::format("[The file {} is stored elsewhere, and cannot be read.]", id.Name()));
}

std::string Omissions::AsText(const JsonField& value) {
  std::string text;
  WriteText(value, value.value(), text);
  return text;
}

void Omissions::WriteText(const JsonField& place, const Json& value, std::string& text) {
  const auto is_nested = [](const Json& inner) {
    return inner.is_object() || (inner.is_array() && !inner.empty() && inner[0].is_object());
  };
  if (value.is_null()) return;
  if (!is_nested(value)) {
    text += value.is_string() ? value.get_ref<const std::string&>() : DumpJson(value);
    return;
  }
  const size_t start = text.size();
  if (value.is_array()) {
    for (const Json& item : value) {
      if (text.size() > start) text += "\n\n";
      WriteText(place, item, text);
    }
    return;
  }
  for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
    if (HoldsNothing(member)) continue;
    if (name.starts_with("encrypted_")) {
      Note(place, fmt::format("the field '{:.60}' does not reach the model", name));
      continue;
    }
    if (text.size() > start && text.back() != '\n') text += '\n';
    text += name + (is_nested(member) ? ":\n" : ": ");
    WriteText(place, member, text);
  }
}

Json OtherMembers(const JsonField& piece, MemberNames read) {
  Json others = Json::object();
  for (const auto& [name, value] : MembersOf(piece)) {
    if (value.is_null() || IsBookkeeping(name) || std::ranges::count(read, name) > 0) continue;
    // The names differ already, and looking for each would take quadratic time.
    others.get_ref<Json::object_t&>().emplace_back(name, value);
  }
  return others;
}

ContentPart CitedText(const JsonField& text, const JsonField& citations) {
  std::string cited = text.String();
  for (const JsonField& citation : citations.Items()) {
    std::vector<std::string> words;
    for (const char* name :
         {"title", "document_title", "filename", "url", "source", "file_id", "cited_text"}) {
      words.push_back(citation[name].StringOr(""));
    }
    std::erase(words, "");
    if (!words.empty()) cited += fmt::format(" [{}]", fmt::join(words, " | "));
  }
  return TextPart(std::move(cited));
}

std::string QualifiedName(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "." + name;
}

}  // namespace culet::server
