#pragma once

#include <cstddef>

namespace culet::cuda::emulator {

// The byte that memory holds before it is written: a NaN in every float format.
inline constexpr int kUnwritten = 0xFF;

bool IsUnwritten(const char* begin, const char* end);

// Whole pages of unwritten bytes between two guards. They cost nothing until they are touched.
class Pages {
 public:
  explicit Pages(size_t at_least);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  char* end() const { return begin_ + size_; }
  void SetAccessible(bool accessible);

 private:
  char* begin_;
  size_t size_;
  bool accessible_ = true;
};

}  // namespace culet::cuda::emulator
