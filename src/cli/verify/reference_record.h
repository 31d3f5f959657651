// The file that tools/record_reference.py writes and `culet verify` reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/request/logprobs.h"

namespace culet {

// How far two attention back ends of the reference lie from each other.
struct NoiseFloor {
  double top1_agreement = 0;
  double largest_difference = 0;
};

struct ReferenceCase {
  std::string name;
  std::vector<TokenId> ids;                    // Not empty.
  std::vector<std::vector<TokenLogprob>> top;  // For each id; not empty, best first.
  std::optional<NoiseFloor> noise_floor;
};

struct ReferenceRecord {
  std::string model;
  std::string reference;    // What made it: "transformers 5.17.0, float32, sdpa".
  bool is_float32 = false;  // Whether `reference` says so.
  double embedding_scale = 0;
  int sliding_window = 0;
  std::vector<ReferenceCase> cases;  // Not empty.
};

ReferenceRecord ReadReferenceRecord(const std::string& file);

}  // namespace culet
