#include "cli/options/option_table.h"

namespace culet {

Option& Section::Value(const std::string& names, const char* type, const std::string& help,
                       const Option::Store& store) {
  command_.options.push_back({names, type, help, heading_, store});
  return command_.options.back();
}

Option& Section::Text(const std::string& names, const char* type, const std::string& help,
                      std::optional<std::string>& target) {
  return Value(names, type, help, [&target](auto&, auto& value) { target = value; });
}

void Section::Real(const std::string& names, const std::string& help, RealRange range,
                   std::optional<float>& target) {
  Value(names, "X", help,
        [range, &target](auto& option, auto& value) { target = ParseReal(option, value, range); });
}

void Section::Flag(const std::string& name, const std::string& help, bool& target) {
  Value(name, "", help, [&target](auto&, auto&) { target = true; });
}

}  // namespace culet
