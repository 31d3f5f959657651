// What keys and values are computed from, which is all that tells two pages apart.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "base/kv_page.h"
#include "base/token.h"

namespace culet {

// A restore point serves any length from this many tokens before it: a chat's next prompt departs
// from the last one within the few tokens that opened the model's turn.
inline constexpr int kRestoreSlack = 16;

struct PageGeometry {
  int window = 1;
  int positions = kPagePositions;  // Of a page.
  int slack = 0;                   // kRestoreSlack where there are restore points.

  int PagesFor(int length) const { return (length + positions - 1) / positions; }
  // The oldest sliding page that the token at `position` reads.
  int FirstPageSeenFrom(int position) const {
    return std::max(position - window + 1, 0) / positions;
  }
  int FirstPageKeptAt(int position) const { return FirstPageSeenFrom(position - slack); }
  // The most pages that a sequence holds on its way to `length` tokens, `rows` at a time.
  PerKind<int> PeakPages(int length, int rows) const;
};

// Positions [begin, end) stand for a picture or a sound.
struct MediaSpan {
  int begin = 0;
  int end = 0;
  Digest digest{};
  bool is_block = false;  // Its positions see each other, so they are computed all or none.
};

struct SequenceView {
  std::span<const TokenId> tokens;
  std::span<const MediaSpan> media;  // In order.
  std::string_view salt;             // Sequences share nothing unless theirs are equal.

  int length() const { return static_cast<int>(tokens.size()); }
  // The spans that end after `position`.
  std::span<const MediaSpan> MediaFrom(int position) const;
  // The last position up to this one that is not inside a block.
  int CutAtOrBefore(int position) const;
};

int SharedLength(const SequenceView& a, const SequenceView& b);

struct PageContent {
  // A span that starts in this page. Later pages depend on it through the chain of digests.
  struct Mark {
    int32_t offset = 0;
    int32_t length = 0;
    Digest digest{};

    bool operator==(const Mark&) const = default;
  };

  std::vector<TokenId> tokens;
  std::vector<Mark> marks;

  int length() const { return static_cast<int>(tokens.size()); }
};

// Of positions [begin, end), as far as the sequence has them.
PageContent ContentOf(const SequenceView& sequence, int begin, int end);
int SharedLength(const PageContent& a, const PageContent& b);

// A page's digest covers its content and its parent's digest, and so everything before it.
Digest RootDigest(std::string_view salt);
Digest ChainDigest(const Digest& parent, const PageContent& content);

}  // namespace culet
