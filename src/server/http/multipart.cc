#include "server/http/multipart.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "server/http/http.h"

namespace culet::server {
namespace {

constexpr size_t kMaxBoundaryBytes = 70;
constexpr auto kNowhere = std::string_view::npos;

// Of a header value such as `form-data; name="file"; filename="a;b.wav"`.
std::optional<std::string> Parameter(std::string_view value, std::string_view wanted) {
  for (size_t at = value.find(';'); at != kNowhere; at = value.find(';', at)) {
    const size_t equals = value.find_first_of("=;", ++at);
    if (equals == kNowhere || value[equals] == ';') continue;
    const std::string name = LowerAscii(TrimBlanks(value.substr(at, equals - at)));
    std::string text;
    at = equals + 1;
    if (value.substr(at).starts_with('"')) {
      for (++at; at < value.size() && value[at] != '"'; ++at) {
        if (value[at] == '\\' && at + 1 < value.size()) ++at;
        text += value[at];
      }
    } else {
      text = TrimBlanks(value.substr(at, value.find(';', at) - at));
    }
    if (name == wanted) return text;
  }
  return std::nullopt;
}

// `text` runs from the end of one boundary to the start of the next.
FormPart ReadPart(std::string_view text) {
  const size_t blank_line = text.find("\r\n\r\n");
  if (blank_line == kNowhere) Fail("a part of the form has no blank line after its headers");
  for (size_t at = text.find("\r\n"); at < blank_line; at = text.find("\r\n", at)) {
    at += 2;
    const std::string_view line = text.substr(at, text.find("\r\n", at) - at);
    if (LowerAscii(line.substr(0, line.find(':'))) != "content-disposition") continue;
    if (std::optional<std::string> name = Parameter(line, "name")) {
      return {*std::move(name), text.substr(blank_line + 4)};
    }
  }
  Fail("a part of the form has no Content-Disposition header with a name");
}

}  // namespace

std::vector<FormPart> ParseForm(std::string_view content_type, std::string_view body) {
  const std::string boundary = Parameter(content_type, "boundary").value_or("");
  if (!LowerAscii(content_type).starts_with("multipart/form-data") || boundary.empty() ||
      boundary.size() > kMaxBoundaryBytes) {
    Fail("expected the Content-Type multipart/form-data, with a boundary of 1 to {} characters",
         kMaxBoundaryBytes);
  }
  const std::string delimiter = "\r\n--" + boundary;
  const auto after = [&](size_t at) {
    if (at == kNowhere) Fail("the form is cut short: its closing boundary is missing");
    return at + delimiter.size();
  };
  const std::string_view first = std::string_view(delimiter).substr(2);
  size_t start = body.starts_with(first) ? first.size() : after(body.find(delimiter));
  std::vector<FormPart> parts;
  while (!body.substr(start).starts_with("--")) {
    if (parts.size() == kMaxFormParts) Fail("the form has more than {} parts", kMaxFormParts);
    const size_t end = body.find(delimiter, start);
    const size_t next = after(end);
    parts.push_back(ReadPart(body.substr(start, end - start)));
    start = next;
  }
  return parts;
}

}  // namespace culet::server
