// One sequence's KV pages, and the tokens that they were computed from.
//
// There is no ring. A sliding page goes back to the pool only after a step, once the committed
// length has passed its window, so no query can lose a key.
#pragma once

#include <span>
#include <vector>

#include "base/kv_page.h"
#include "base/token.h"
#include "cache/page_pool.h"

namespace culet {

// A restore point serves any length from this many tokens before it: a chat's next prompt departs
// from the last one within the few tokens that opened the model's turn.
inline constexpr int kRestoreSlack = 16;

// The most pages that a sequence holds on its way to `length` tokens, `chunk` at a time.
PerKind<int> PeakPages(int length, int window, int chunk, int restore_points);

class SequenceCache {
 public:
  SequenceCache(PagePool& pool, int window) : pool_(pool), window_(window) {}
  ~SequenceCache() { Rewind(0); }
  SequenceCache(const SequenceCache&) = delete;
  SequenceCache& operator=(const SequenceCache&) = delete;

  int length() const { return static_cast<int>(tokens_.size()); }
  std::span<const PageId> table(KvKind kind) const { return tables_[kind]; }
  PerKind<int> held_pages() const { return held_; }

  // Takes the pages for the next `count` tokens.
  void Prepare(int count);
  // Records that they were computed, and frees the sliding pages that nothing needs any more.
  void Commit(std::span<const TokenId> tokens);

  // Keeps the windows that end at these lengths, in place of those kept so far.
  void SetRestorePoints(std::vector<int> lengths);

  // Goes back to the longest prefix of `tokens` that can be continued: its last window has to have
  // survived. Returns that length.
  int ResumeAt(std::span<const TokenId> tokens);

 private:
  int FirstPageSeenFrom(int position) const;
  bool HasWindowAt(int position) const;
  void Rewind(int length);
  void Free(KvKind kind, PageId& page);
  void FreePassedPages();

  PagePool& pool_;
  int window_;
  std::vector<TokenId> tokens_;
  PerKind<std::vector<PageId>> tables_;
  PerKind<int> held_;
  std::vector<int> restore_points_;
  int first_unvisited_page_ = 0;  // Sliding pages before it are freed, or kept for a restore point.
};

}  // namespace culet
