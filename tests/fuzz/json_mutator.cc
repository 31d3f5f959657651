// Most changes to bytes only break JSON's syntax. Where an input starts with JSON, which may end at
// a zero byte, this changes a value instead.
#include <algorithm>
#include <cstdint>
#include <random>

#include "base/json.h"
#include "fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace culet {
namespace {

using Random = std::minstd_rand;

void ListValues(Json& value, std::vector<Json*>& values, std::vector<std::string>& keys) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (value.is_object()) keys.push_back(item.key());
    ListValues(*item, values, keys);
  }
}

std::string MutatedText(std::string text) {
  const size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

void MutateJson(Json& root, Random& random) {
  static const Json kEdges = Json::parse(R"([null,true,false,"","#","\u0000",[],{},[[]],[null],[""],
      0,1,2,3,-1,0.5,-0.0,255,65536,1000000,2147483647,2147483648,-2147483649,4294967296,
      9007199254740993,9223372036854775807,-9223372036854775808,18446744073709551615,
      1e-320,1e-40,1e39,1.7e308,-1.7e308])");
  std::vector<Json*> values;
  std::vector<std::string> keys = {""};
  ListValues(root, values, keys);
  const auto any = [&](const auto& list) -> const auto& { return list[random() % list.size()]; };

  Json& value = *any(values);
  Json other = random() % 2 == 0 ? any(kEdges) : *any(values);
  if (random() % 2 == 0 || value.empty() || value.is_boolean()) {
    value = std::move(other);
  } else if (value.is_string()) {
    value = MutatedText(value.get<std::string>());
  } else if (value.is_number()) {
    value = any(kEdges);
  } else if (random() % 2 == 0) {
    value.erase(std::next(value.begin(), static_cast<int>(random() % value.size())));
  } else if (value.is_array()) {
    value.push_back(random() % 2 == 0 ? Json(any(value)) : std::move(other));
  } else {
    value[any(keys)] = std::move(other);
  }
}

}  // namespace
}  // namespace culet

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  culet::Random random(seed);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view head = culet::SplitAtZero(input).first;
  if (random() % 4 != 0 && culet::Json::accept(head)) {
    culet::Json root = culet::Json::parse(head);
    culet::MutateJson(root, random);
    const std::string changed = culet::DumpJson(root).append(input.substr(head.size()));
    if (changed.size() <= max_size) return std::ranges::copy(changed, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
