#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace culet {

// In steps of compiling, which are about as many as a schema has parts once its alternatives are
// multiplied out. The largest schema that a tool may have takes fewer if it has none.
inline constexpr size_t kMaxSchemaWork = 400000;
// Alternatives at one place in a value, other than constants. Each is followed at every byte.
inline constexpr size_t kMaxAlternatives = 512;

inline constexpr std::string_view kAnyObjectSchema = R"({"type":"object"})";

struct CompiledSchema {
  int choice = Grammar::kNothing;
  std::vector<std::string> unenforced;  // Keywords.
};

// Adds the values of `schema` to `grammar`; in calls, those that are objects. Fails if there are
// none. What cannot be enforced is an error in a `strict` schema, and is left out of another.
// The steps taken are added to `total_work`, even if it fails.
CompiledSchema CompileSchema(std::string_view schema, bool strict, Grammar& grammar,
                             size_t* total_work = nullptr);

}  // namespace culet
