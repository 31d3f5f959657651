// Which pages of a document are meant, as in "1-5,8,12-".
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace culet {

inline constexpr std::string_view kPageRangesForm = "pages and ranges from 1, as in 1-5,8,12-";

// Pages count from 1, and both ends are included.
struct PageRange {
  int first = 1;
  std::optional<int> last;  // Unset: to the end.
};

// Nothing if the text has another form. An empty text means every page.
std::optional<std::vector<PageRange>> ParsePageRanges(std::string_view text);

// Those of the first `count` pages that lie in a range: ascending, and each once.
std::vector<int> PagesIn(std::span<const PageRange> ranges, int count);

// Ascending pages in the form that ParsePageRanges() reads.
std::string WritePageRanges(std::span<const int> pages);

}  // namespace culet
