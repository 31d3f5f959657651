// A back end on tiny pages whose arithmetic is hashing. Like a model's, its logits depend on every
// slot that a row sees, so any page that is wrong changes the reply. It counts its memory, and
// gives up long work at random, as at a deadline.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"
#include "base/split_mix.h"
#include "engine/tiny_models.h"

namespace culet {

class HashBackend : public Backend {
 public:
  static constexpr int kPositions = 4;
  using Page = std::array<std::array<uint64_t, 2>, kPositions>;  // A word for each of two layers.
  static constexpr PerKind<size_t> kPageCost = {16 << 10, 8 << 10};
  static constexpr size_t kEncoderBytes = 40 << 10;
  static constexpr size_t kRowScratchBytes = 4 << 10;

  // Called before each step, and before each page gets its memory. They may throw.
  std::function<void(const Step&)> before_step;
  std::function<void(KvKind, PageId)> before_page;
  bool is_slow = false;           // Steps pass most of their deadlines.
  int slices_to_load = 2;         // An encoder.
  std::function<void()> on_wait;  // It may throw.
  bool foresees = true;           // Answers a step's questions as it starts.
  int vocabulary = kVocabulary;
  TokenId first_likely = 0;
  size_t peak_bytes = 0;
  int foreseen_answers = 0;  // That were taken.
  int later_questions = 0;
  int encoded_items = 0;
  int long_blocks = 0;

  void Start(const Step& step) override {
    if (before_step) before_step(step);
    Compute(step, logits_);
    foreseen_.assign(step.wanted.size(), std::nullopt);
    for (int row = 0; foresees && row < std::ssize(step.questions); ++row) {
      if (step.questions[row]) foreseen_[row] = Runner::Ask(row, *step.questions[row]);
    }
  }
  bool Continue(Deadline deadline) override {
    return !is_slow || deadline == kNoDeadline || ++slices_ % 3 == 0;
  }
  void Wait() override {
    if (on_wait) on_wait();
  }
  const LogitAnswer* Foreseen(int row) override {
    if (!foreseen_.at(row)) return nullptr;
    ++foreseen_answers;
    return &*foreseen_[row];
  }
  const LogitAnswer& Ask(int row, const LogitQuestion& question) override {
    ++later_questions;
    return Runner::Ask(row, question);
  }

  std::unique_ptr<Companion> MakeCompanion(Program /*program*/, std::string /*identity*/) override {
    return std::make_unique<Side>(*this, /*encodes=*/true);
  }
  std::unique_ptr<Companion> MakeTwin() override { return std::make_unique<Side>(*this, false); }

  void ProvidePage(KvKind kind, PageId page) override {
    if (before_page) before_page(kind, page);
    if (pages_[kind].try_emplace(page).second) Count(kPageCost[kind], 0);
  }
  void DiscardPage(KvKind kind, PageId page) override {
    Count(0, kPageCost[kind] * pages_[kind].erase(page));
  }
  void CopyPage(KvKind kind, PageId from, PageId to) override {
    pages_[kind].at(to) = pages_[kind].at(from);
  }
  void ReadPage(KvKind kind, PageId page, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), pages_[kind].at(page).data(), sizeof(Page));
  }
  void WritePage(KvKind kind, PageId page, std::span<const std::byte> bytes) override {
    std::memcpy(pages_[kind].at(page).data(), bytes.data(), sizeof(Page));
  }

  std::string Name() const override { return "hash"; }
  std::string PageFormat() const override { return Name(); }
  Requirements Measure() const override { return {.page_bytes = {sizeof(Page), sizeof(Page)}}; }
  void Load(PerKind<int> /*page_capacity*/) override {}
  AttentionCounters attention_counters() const override { return {}; }
  std::vector<ProfileEntry> TakeProfile() override { return {}; }

 private:
  using Rows = std::vector<std::vector<float>>;

  class Side : public Companion {
   public:
    Side(HashBackend& owner, bool encodes) : owner_(owner), encodes_(encodes) {}
    ~Side() override { owner_.Count(0, weight_bytes_ + scratch_bytes_); }

    size_t WeightBytes() const override { return encodes_ ? kEncoderBytes : 0; }
    size_t ScratchBytes(StepSize size) const override { return size.rows * kRowScratchBytes; }
    bool ContinueLoading(Deadline deadline) override {
      if (weight_bytes_ == 0) owner_.Count(weight_bytes_ = WeightBytes(), 0);
      return deadline == kNoDeadline || ++loading_slices_ == owner_.slices_to_load;
    }
    void Reserve(StepSize size) override {
      owner_.Count(ScratchBytes(size), scratch_bytes_);
      scratch_bytes_ = ScratchBytes(size);
    }
    void Start(const Step& step) override { step_ = &step; }

    bool Continue(Deadline /*deadline*/) override {
      if (SplitMix(++owner_.slices_) % 3 != 0) return false;
      ++(encodes_ ? owner_.encoded_items : owner_.long_blocks);
      if (!encodes_) owner_.Compute(*step_, outputs_);
      if (!encodes_) return true;
      outputs_.clear();
      for (const int row : step_->wanted) {
        outputs_.emplace_back(TinyConfig(Shape::kKEqualsV).hidden, step_->inputs[0][0] + row);
      }
      return true;
    }

   private:
    std::span<float> OutputRow(int row, int /*output*/) override { return outputs_.at(row); }

    HashBackend& owner_;
    bool encodes_;
    size_t weight_bytes_ = 0;
    size_t scratch_bytes_ = 0;
    int loading_slices_ = 0;
    const Step* step_ = nullptr;
    Rows outputs_;
  };

  std::span<float> OutputRow(int row, int /*output*/) override { return logits_.at(row); }

  void Count(size_t more, size_t less) { peak_bytes = std::max(peak_bytes, bytes_ += more - less); }

  // Four layers, sliding and global in turn. Each stores all its rows before any of them attends.
  void Compute(const Step& step, Rows& logits) {
    std::vector<uint64_t> states;
    for (const StepRow& row : step.rows) {
      const uint64_t embedding =
          row.soft_token != nullptr ? std::bit_cast<uint32_t>(*row.soft_token) : row.token;
      states.push_back(SplitMix(embedding * 10000 + row.position));
    }
    for (int layer = 0; layer < 4; ++layer) {
      const KvKind kind = kKvKinds[layer % 2];
      const auto page = [&](const StepRow& row, int position) {
        return pages_[kind].at(step.page_tables[row.sequence][kind][position / kPositions]).data();
      };
      for (size_t i = 0; i < states.size(); ++i) {
        const StepRow& row = step.rows[i];
        page(row, row.position)[row.position % kPositions][layer / 2] = states[i];
      }
      for (size_t i = 0; i < states.size(); ++i) {
        const Interval seen = step.rows[i].visible[kind];
        for (int position = seen.begin; position < seen.end;) {
          const auto* slots = page(step.rows[i], position);
          do {
            states[i] = SplitMix(states[i] + slots[position % kPositions][layer / 2]);
            ++position;
          } while (position < seen.end && position % kPositions != 0);
        }
      }
    }
    // Only three tokens are likely, so that guesses are often right.
    logits.assign(step.wanted.size(), std::vector<float>(vocabulary, -30));
    for (size_t i = 0; i < logits.size(); ++i) {
      for (int token = 0; token < 3; ++token) {
        logits[i][first_likely + token] =
            static_cast<float>((states[step.wanted[i]] >> (20 * token)) % 65536) / 65536;
      }
    }
  }

  PerKind<std::map<PageId, Page>> pages_;
  Rows logits_;
  std::vector<std::optional<LogitAnswer>> foreseen_;
  size_t bytes_ = 0;
  uint64_t slices_ = 0;
};

}  // namespace culet
