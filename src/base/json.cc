#include "base/json.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf8.h"

namespace culet {
namespace {

// The library's own builder has no depth limit, and takes quadratic time on a large object.
class Builder final : public Json::json_sax_t {
 public:
  Builder(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  Json Take() { return std::move(root_.front()); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_array(size_t) override { return Open(); }
  bool start_object(size_t) override { return Open(); }

  bool key(std::string& key) override {
    open_.back().keys.push_back(std::move(key));
    return true;
  }

  bool end_array() override { return Add(std::move(Close().values)); }

  bool end_object() override {
    Container container = Close();
    Json object = Json::object();
    Json::object_t::Container& members = object.get_ref<Json::object_t&>();
    members.reserve(container.keys.size());
    std::unordered_map<std::string_view, size_t> places;
    for (size_t i = 0; i < container.keys.size(); ++i) {
      const auto [place, added] = places.try_emplace(container.keys[i], members.size());
      if (added) members.emplace_back(container.keys[i], nullptr);
      members[place->second].second = std::move(container.values[i]);
    }
    return Add(std::move(object));
  }

  bool parse_error(size_t position, const std::string&, const Json::exception& error) override {
    constexpr size_t kMaxReasonBytes = 200;  // The reason quotes a whole token.
    // Drops the library's "[json.exception...] parse error at line L, column C: ".
    std::string_view reason = error.what();
    size_t start = reason.find(": ");
    if (start == std::string_view::npos) start = reason.find("] ");
    reason = reason.substr(start + 2, kMaxReasonBytes);
    // A request's body may be a file that Windows saved. JSON starts with an ASCII character.
    if (text_.substr(0, 4).find('\0') != std::string_view::npos) {
      reason = "expected UTF-8, found UTF-16 or binary data";
    }
    const std::string_view before = text_.substr(0, std::max<size_t>(position, 1) - 1);
    Fail("{}, line {}: not valid JSON: {}", source_, std::ranges::count(before, '\n') + 1,
         RepairUtf8(reason));
  }

 private:
  struct Container {
    std::vector<std::string> keys;  // Empty for an array.
    Json::array_t values;
  };

  bool Add(Json value) {
    (open_.empty() ? root_ : open_.back().values).push_back(std::move(value));
    return true;
  }

  bool Open() {
    if (open_.size() == kMaxJsonDepth) {
      Fail("{}: expected JSON nested at most {} deep, found more", source_, kMaxJsonDepth);
    }
    open_.emplace_back();
    return true;
  }

  Container Close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::string_view text_;
  std::string_view source_;
  std::vector<Container> open_;
  Json::array_t root_;
};

// The code that a \uXXXX escape at `at` gives, or 0.
unsigned EscapedCode(std::string_view text, size_t at) {
  unsigned code = 0;
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return 0;
  const char* end = text.data() + at + 6;
  return std::from_chars(end - 4, end, code, 16).ptr == end ? code : 0;
}

// JavaScript and Python write half a surrogate pair where a string was cut, which JSON allows and
// the library refuses. Returns a copy with U+FFFD for each, or nothing if there is none.
std::string WithoutHalfPairs(std::string_view text) {
  std::string mended;
  for (size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    const unsigned code = EscapedCode(text, at);
    if ((code & 0xF800) != 0xD800) continue;
    if (code < 0xDC00 && (EscapedCode(text, at + 6) & 0xFC00) == 0xDC00) {
      at += 6;
      continue;
    }
    if (mended.empty()) mended = text;
    mended.replace(at + 2, 4, "FFFD");
  }
  return mended;
}

}  // namespace

Json ParseJson(std::string_view text, std::string_view source) {
  const std::string mended = WithoutHalfPairs(text);
  if (!mended.empty()) text = mended;
  Builder builder(text, source);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.Take();
}

Json ReadJsonFile(const std::filesystem::path& path) {
  return ParseJson(ReadTextFile(path), path.string());
}

std::string DumpJson(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace culet
