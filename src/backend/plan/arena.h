// Lets buffers that are never alive in the same phase share memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace culet {

// A back end runs a program as a list of phases. A buffer is alive from the one that writes it to
// the last that reads it.
struct Lifetime {
  int first_phase = -1;
  int last_phase = -1;

  void Reach(int phase) { last_phase = std::max(last_phase, phase); }
};

class Arena {
 public:
  // `offset` is set by Place(), and must last until then.
  void Add(Lifetime life, size_t bytes, size_t& offset) {
    claims_.push_back({life, bytes, &offset});
  }

  // Gives each buffer, in the order in which they are born, the lowest place that is free while it
  // lives. Returns the bytes of the whole.
  size_t Place();

 private:
  struct Claim {
    Lifetime life;
    size_t bytes;
    size_t* offset;
  };
  std::vector<Claim> claims_;
};

}  // namespace culet
