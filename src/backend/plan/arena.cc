#include "backend/plan/arena.h"

#include <utility>

namespace culet {

size_t Arena::Place() {
  std::ranges::sort(claims_, {}, [](const Claim& claim) {
    return std::pair(claim.life.first_phase, claim.offset);
  });
  std::vector<Claim> living;  // By address.
  size_t total = 0;
  for (const Claim& claim : claims_) {
    std::erase_if(living,
                  [&](const Claim& old) { return old.life.last_phase < claim.life.first_phase; });
    size_t offset = 0;
    auto next = living.begin();
    for (; next != living.end() && *next->offset < offset + claim.bytes; ++next) {
      offset = *next->offset + next->bytes;
    }
    *claim.offset = offset;
    living.insert(next, claim);
    total = std::max(total, offset + claim.bytes);
  }
  return total;
}

}  // namespace culet
