// What a culet_engine holds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/prompt/prompt_builder.h"
#include "engine/service.h"
#include "hub/hub.h"

namespace culet::api {

struct LoadedModel {
  LoadedModel(const std::shared_ptr<const Checkpoint>& checkpoint,
              std::shared_ptr<const Tokenizer> its_tokenizer, const EngineOptions& engine,
              const ServiceOptions& options);

  int MaxTokens() const;

  const std::shared_ptr<const Tokenizer> tokenizer;
  const PromptBuilder builder;
  Service service;
};

// `options` is the JSON object of docs/library.md. Returns once the model is ready.
std::shared_ptr<LoadedModel> LoadModel(const std::string& name, std::string_view options,
                                       const FetchOptions& fetch);

}  // namespace culet::api
