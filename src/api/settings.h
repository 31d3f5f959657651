// The options of culet_engine_open().
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/tensors/recipe.h"
#include "engine/service.h"

namespace culet::api {

struct Settings {
  EngineOptions engine;
  ServiceOptions service;
  std::optional<std::string> projector;
  std::optional<Recipe> quantize;
  std::optional<std::string> draft;
};

// Any fault in `json`, an unknown member included, is a wrong call.
Settings ReadSettings(std::string_view json);

}  // namespace culet::api
