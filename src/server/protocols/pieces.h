// What the Messages and Responses readers both do with a block, part or item that has no like in
// Gemma's chat format.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/json_field.h"
#include "frontend/history.h"

namespace culet::server {

inline constexpr const char* kSummaryHeading = "A summary of the conversation so far:\n\n";

using MemberNames = std::initializer_list<std::string_view>;

// Tells the client what the model does not get. Each kind is told once, since a long history
// repeats it.
class Omissions {
 public:
  void Note(const JsonField& place, const std::string& what);
  // Notes the members that hold something, and are neither `read` nor mere bookkeeping.
  void NoteOtherMembers(const JsonField& piece, MemberNames read);
  // Notes a file that only another server has. Returns what the model reads in its place.
  ContentPart StoredFile(const JsonField& id);
  // Lines of "name: value", with strings as they are. Encrypted members are noted instead.
  std::string AsText(const JsonField& value);

 private:
  void WriteText(const JsonField& place, const Json& value, std::string& text);

  std::set<std::string> told_;
};

// The members of an object that are not null, `read` or bookkeeping.
Json OtherMembers(const JsonField& piece, MemberNames read);

// A text, and after it what each of its citations says in words.
ContentPart CitedText(const JsonField& text, const JsonField& citations);

// The model knows a tool by one name.
std::string QualifiedName(const std::string& group, const std::string& name);

}  // namespace culet::server
