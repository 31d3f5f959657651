#include "server/protocols/tool_set.h"

#include <fmt/ranges.h>

#include <utility>

#include "server/core/request_body.h"

namespace culet::server {

bool ToolSet::Define(Tool tool, bool strict, std::string source) {
  // Each tool of a namespace repeats its name and description, so the body's size is no bound.
  text_bytes_ += tool.name.size() + tool.description.size();
  if (text_bytes_ > kMaxTextBytes) {
    Fail("tools: their names and descriptions come to more than {} bytes", kMaxTextBytes);
  }
  const auto [place, is_new] = places_.emplace(tool.name, tools_.size());
  if (is_new) tools_.emplace_back();
  tools_[place->second] = {std::move(tool), strict, std::move(source)};
  return is_new;
}

bool ToolSet::Offer(const std::string& name, bool offered) {
  const auto place = places_.find(name);
  if (place != places_.end()) tools_[place->second].offered = offered;
  return place != places_.end();
}

bool ToolSet::OfferAll(const std::string& prefix, bool offered) {
  const size_t before = changes_;
  for (auto place = places_.lower_bound(prefix);
       place != places_.end() && place->first.starts_with(prefix); ++place) {
    tools_[place->second].offered = offered;
    if (++changes_ > kMaxJsonValues) {
      Fail("tools: the history makes more than {} changes to them", kMaxJsonValues);
    }
  }
  return changes_ > before;
}

void ToolSet::MoveTo(Conversation& conversation) {
  for (Defined& one : tools_) {
    if (one.offered) conversation.AddTool(std::move(one.tool), one.strict, std::move(one.source));
  }
}

std::string JoinParagraphs(std::vector<std::string> paragraphs) {
  std::erase(paragraphs, "");
  return fmt::format("{}", fmt::join(paragraphs, "\n\n"));
}

}  // namespace culet::server
