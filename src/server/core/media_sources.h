// Opens the paths and addresses that one request names, as far as the operator allows.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

#include "media/media_file.h"
#include "server/options.h"

namespace culet::server {

inline constexpr int kMaxMediaRedirects = 3;

// Makes the folders canonical and the hosts lower case. Throws for a folder that is not one.
MediaPolicy CheckMediaPolicy(MediaPolicy policy);

// A request's downloads together have the size of one body and the time of one client timeout.
class MediaSources {
 public:
  // `reserve` is as in PromptOptions.
  MediaSources(const ServerOptions& options, std::function<bool()> is_cancelled,
               std::function<void(size_t)> reserve);

  MediaFile Open(const std::string& source);

 private:
  MediaFile OpenPath(const std::string& path) const;
  MediaFile Download(std::string url);

  const MediaPolicy& policy_;
  std::function<bool()> is_cancelled_;
  std::function<void(size_t)> reserve_;
  size_t bytes_left_;
  std::chrono::milliseconds time_left_;
};

}  // namespace culet::server
