// From what -m names to files on this machine.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "hub/hub.h"
#include "hub/locate.h"

namespace culet {

// A path that exists, else the sample, else a model on the hub; with no name, the default model.
std::filesystem::path ResolveModel(const std::optional<std::string>& name,
                                   bool metadata_only = false);

// FetchModel() with a progress bar and Ctrl-C.
std::filesystem::path Download(std::string_view name, FetchOptions options);

// FetchProjector() with a progress bar. A server may call it, so it leaves signals as they are.
std::optional<std::filesystem::path> DownloadProjector(const std::filesystem::path& model);

// As ResolveModel(), for what --draft names.
std::filesystem::path ResolveDrafter(const std::string& name);

// FetchUsualDrafter() with a progress bar and Ctrl-C.
std::optional<std::filesystem::path> DownloadUsualDrafter(const std::filesystem::path& model,
                                                          FetchOptions options = {});

}  // namespace culet
