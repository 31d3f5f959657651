// Resolves the `$ref` keywords of a JSON schema.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace culet {

// The target of a reference such as "#/$defs/Item", or null.
const nlohmann::ordered_json* ResolveReference(const nlohmann::ordered_json& root,
                                               std::string_view reference);

// Puts a copy of its target in place of each reference into `schema`; keywords beside the reference
// win. One that recurs keeps only the target's type. So do the deepest ones, with a warning, if the
// copies would exceed a mebibyte. Other documents are never fetched. `source` names the schema.
// The size of every copy that was made, kept or not, is added to `repeated_bytes`.
nlohmann::ordered_json InlineReferences(const nlohmann::ordered_json& schema,
                                        std::string_view source, size_t& repeated_bytes);

}  // namespace culet
