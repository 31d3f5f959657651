#include "text/schema/python_value.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "text/unicode.h"

namespace culet {
namespace {

bool IsInvisible(uint32_t code) {
  constexpr std::pair<uint32_t, uint32_t> kRanges[] = {
      {0, 0x1F},        {0x7F, 0xA0},     {0xAD, 0xAD},     {0x1680, 0x1680}, {0x2000, 0x200F},
      {0x2028, 0x202F}, {0x205F, 0x206F}, {0x3000, 0x3000}, {0xE000, 0xF8FF}, {0xFEFF, 0xFEFF}};
  return std::ranges::any_of(
      kRanges, [&](auto range) { return code >= range.first && code <= range.second; });
}

std::string StringRepr(std::string_view text) {
  const bool double_quotes = text.find('\'') != text.npos && text.find('"') == text.npos;
  const char quote = double_quotes ? '"' : '\'';
  std::string repr(1, quote);
  while (!text.empty()) {
    const Utf8Character character = ReadUtf8(text);
    const uint32_t code = character.code;
    if (text[0] == quote || code == '\\') {
      repr += {'\\', text[0]};
    } else if (code == '\n' || code == '\r' || code == '\t') {
      repr += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (IsInvisible(code)) {
      repr += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      AppendUtf8(code, repr);
    }
    text.remove_prefix(character.length);
  }
  return repr + quote;
}

// Like Python, fmt writes the shortest exact digits, with an exponent below 1e-4 and from 1e16.
std::string FloatRepr(double number) {
  std::string repr = fmt::format("{}", number);
  if (repr.find_first_of(".e") == std::string::npos) repr += ".0";
  return repr;
}

std::string Repr(const Json& value) {
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_string()) return StringRepr(value.get_ref<const std::string&>());
  if (value.is_number_float()) return FloatRepr(value.get<double>());
  if (!value.is_structured()) return DumpJson(value);
  std::string items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (!items.empty()) items += ", ";
    if (value.is_object()) items += StringRepr(item.key()) + ": ";
    items += Repr(*item);
  }
  return value.is_object() ? fmt::format("{{{}}}", items) : fmt::format("[{}]", items);
}

}  // namespace

const Json& MemberOrNull(const Json& object, std::string_view key) {
  static const Json null;
  if (!object.is_object()) return null;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return value;
  }
  return null;
}

bool IsTruthy(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>() != 0;
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty();
}

std::string PythonString(const Json& value) {
  return value.is_string() ? value.get<std::string>() : Repr(value);
}

std::vector<std::pair<std::string_view, const Json*>> SortedMembers(const Json& object) {
  if (!object.is_object()) return {};
  const Json::object_t::Container& members = object.get_ref<const Json::object_t&>();
  std::vector<std::pair<std::string, size_t>> order;  // The position settles ties.
  order.reserve(members.size());
  for (const auto& [key, value] : members) order.emplace_back(ToLower(key), order.size());
  std::sort(order.begin(), order.end());

  std::vector<std::pair<std::string_view, const Json*>> sorted;
  sorted.reserve(order.size());
  for (const auto& [lower, at] : order) sorted.emplace_back(members[at].first, &members[at].second);
  return sorted;
}

}  // namespace culet
