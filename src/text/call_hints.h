// What a reader of tool calls knows beforehand.
#pragma once

#include <string>
#include <vector>

namespace culet {

struct CallHints {
  std::vector<std::string> names;  // Of the declared tools.
  // Those that count as called even where the model leaves out the opening marker.
  std::vector<std::string> unmarked_names;
  std::vector<std::string> odd_keys;  // That hold a colon, a comma or the like.
};

}  // namespace culet
