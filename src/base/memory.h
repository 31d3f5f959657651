#pragma once

#include <cstddef>
#include <string>

namespace culet {

// Zeroed memory that becomes resident only as it is touched, in huge pages where there are any.
class Region {
 public:
  Region() = default;
  explicit Region(size_t bytes);
  ~Region();
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;

  std::byte* data() const { return data_; }

  // Gives the system pages inside a range back. They later read as zeros or as they were.
  void Discard(size_t offset, size_t bytes);

 private:
  void* mapping_ = nullptr;
  size_t mapped_bytes_ = 0;
  std::byte* data_ = nullptr;
};

// "512 KiB", "1.4 GiB".
std::string HumanBytes(size_t bytes);

}  // namespace culet
