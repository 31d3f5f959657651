#pragma once

#include <memory>
#include <string_view>

#include "frontend/open_model.h"

namespace culet::api {

// `name` may be null, and `options` is the JSON object of docs/library.md. Returns once the model
// is ready.
std::shared_ptr<ServedModel> LoadModel(const char* name, std::string_view options,
                                       const FetchOptions& fetch);

}  // namespace culet::api
