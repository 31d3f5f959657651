// JSON values as the chat template sees them, after Python has parsed them.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace culet {

// `object[key]`; null where the key is missing or `object` is no object.
const nlohmann::ordered_json& MemberOrNull(const nlohmann::ordered_json& object,
                                           std::string_view key);

bool IsTruthy(const nlohmann::ordered_json& value);

// Python's str(). Inside a list or an object, controls, spaces and the common invisible characters
// are escaped as there, but unassigned ones are not.
std::string PythonString(const nlohmann::ordered_json& value);

// The members of an object in the order of Jinja's dictsort: by key, without regard to case.
std::vector<std::pair<std::string_view, const nlohmann::ordered_json*>> SortedMembers(
    const nlohmann::ordered_json& object);

}  // namespace culet
