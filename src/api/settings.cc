#include "api/settings.h"

#include <chrono>
#include <cstdint>
#include <limits>

#include "base/cache_folder.h"
#include "base/error.h"
#include "base/json.h"
#include "base/json_field.h"

namespace culet::api {
namespace {

constexpr int kLargestInt = std::numeric_limits<int>::max();
constexpr int64_t kMostBytes = int64_t{1} << 50;
constexpr double kMostSeconds = 1e7;

template <typename Integer>
Integer Whole(const JsonField& field, Integer low, Integer high) {
  const Json& value = field.value();
  if (!value.is_number_integer() || value.get<double>() < static_cast<double>(low) ||
      value.get<double>() > static_cast<double>(high)) {
    field.Refuse(fmt::format("a whole number from {} to {}", low, high));
  }
  return value.get<Integer>();
}

size_t Bytes(const JsonField& field) { return Whole<int64_t>(field, 1, kMostBytes); }

// Whether it is `second`.
bool Either(const JsonField& field, std::string_view first, std::string_view second) {
  const std::string name = field.String();
  if (name != first && name != second) field.Refuse(fmt::format("{} or {}", first, second));
  return name == second;
}

void ReadSetting(const JsonField& field, Settings& settings) {
  const std::string& name = field.path();
  EngineOptions& engine = settings.engine;
  if (name == "threads") {
    engine.threads = Whole(field, 1, kMaxThreads);
  } else if (name == "context") {
    engine.context = Whole(field, 1, kLargestInt);
  } else if (name == "memory") {
    engine.memory_bytes = Bytes(field);
  } else if (name == "chunk") {
    engine.chunk = Whole(field, 1, kMaxChunk);
  } else if (name == "precision") {
    engine.precision = Either(field, "fast", "exact") ? Precision::kExact : Precision::kFast;
  } else if (name == "kv_bits") {
    engine.kv_bits = Whole(field, 8, 16);
  } else if (name == "device") {
    engine.device = field.Name();
  } else if (name == "gpu_layers") {
    engine.gpu_layers = Whole(field, 0, kLargestInt);
  } else if (name == "gpu_memory") {
    engine.gpu_memory_bytes = Bytes(field);
  } else if (name == "mmproj") {
    settings.projector = field.Name();
  } else if (name == "quantize") {
    settings.quantize = Either(field, "q4", "q8") ? Recipe::kQ8 : Recipe::kQ4;
  } else if (name == "draft") {
    settings.draft = field.Name();
  } else if (name == "draft_width") {
    engine.draft.width = Whole(field, 0, kMaxDraftWidth);
  } else if (name == "cache_dir") {
    engine.disk_cache_folder = field.Name();
  } else if (name == "cache_size") {
    engine.disk_cache_bytes = Bytes(field);
  } else if (name == "max_queue") {
    settings.service.max_waiting = Whole(field, 1, kLargestInt);
  } else if (name == "idle_unload") {
    const double seconds = field.Number(0.01, kMostSeconds).value_or(0);
    settings.service.idle_unload = std::chrono::milliseconds(static_cast<int64_t>(1e3 * seconds));
  } else {
    Fail("an engine has no option '{:.60}'", name);
  }
}

}  // namespace

Settings ReadSettings(std::string_view json) try {
  const Json options = ParseJson(json, "the options");
  if (!options.is_object()) JsonField(options, "the options").Refuse("an object");
  Settings settings;
  settings.engine.cache_folder = CacheFolder();
  settings.engine.retention = Retention::kEverything;  // As the Service will, for the estimates.
  for (const auto& [name, value] : options.get_ref<const Json::object_t&>()) {
    if (!value.is_null()) ReadSetting(JsonField(value, name), settings);
  }
  return settings;
} catch (const Error& error) {
  FailWrongCall("{}", error.what());
}

}  // namespace culet::api
