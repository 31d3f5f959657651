#include "cache/page_content.h"

namespace culet {
namespace {

int SharedTokens(std::span<const TokenId> a, std::span<const TokenId> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

PerKind<int> PageGeometry::PeakPages(int length, int rows) const {
  const int all = PagesFor(length);
  const int run = window - 1 + slack + rows;  // It may start anywhere in a page.
  return {.sliding = std::min(PagesFor(run - 1) + 1, all), .global = all};
}

std::span<const MediaSpan> SequenceView::MediaFrom(int position) const {
  return {std::ranges::upper_bound(media, position, {}, &MediaSpan::end), media.end()};
}

int SequenceView::CutAtOrBefore(int position) const {
  const std::span<const MediaSpan> later = MediaFrom(position);
  return !later.empty() && later[0].is_block ? std::min(position, later[0].begin) : position;
}

int SharedLength(const SequenceView& a, const SequenceView& b) {
  if (a.salt != b.salt) return 0;
  int shared = SharedTokens(a.tokens, b.tokens);
  const auto [in_a, in_b] =
      std::ranges::mismatch(a.media, b.media, [](const MediaSpan& x, const MediaSpan& y) {
        return x.begin == y.begin && x.end == y.end && x.digest == y.digest;
      });
  if (in_a != a.media.end()) shared = std::min(shared, in_a->begin);
  if (in_b != b.media.end()) shared = std::min(shared, in_b->begin);
  return shared;
}

PageContent ContentOf(const SequenceView& sequence, int begin, int end) {
  end = std::min(end, sequence.length());
  PageContent content;
  if (begin >= end) return content;
  content.tokens.assign(sequence.tokens.begin() + begin, sequence.tokens.begin() + end);
  for (const MediaSpan& span : sequence.MediaFrom(begin)) {
    if (span.begin >= end) break;
    if (span.begin < begin) continue;
    content.marks.push_back({span.begin - begin, span.end - span.begin, span.digest});
  }
  return content;
}

int SharedLength(const PageContent& a, const PageContent& b) {
  int shared = SharedTokens(a.tokens, b.tokens);
  const auto [in_a, in_b] = std::ranges::mismatch(a.marks, b.marks);
  if (in_a != a.marks.end()) shared = std::min(shared, in_a->offset);
  if (in_b != b.marks.end()) shared = std::min(shared, in_b->offset);
  return shared;
}

// The first number says what is hashed, so that no salt can pass for a page.
Digest RootDigest(std::string_view salt) { return Hasher().AddNumber(-1).Add(salt).Finish(); }

Digest ChainDigest(const Digest& parent, const PageContent& content) {
  Hasher hasher;
  hasher.AddNumber(content.length()).Add(parent).Add(std::span<const TokenId>(content.tokens));
  for (const PageContent::Mark& mark : content.marks) {
    hasher.AddNumber(mark.offset).AddNumber(mark.length).Add(mark.digest);
  }
  return hasher.Finish();
}

}  // namespace culet
