// draft_logits [--guess DEVICE] TARGET DRAFTER exact|fast PASSES LENGTH... < ids
//
// Runs the ids through the target, and then a round of the drafter from each length, all in one
// batch and on the ids that follow. Prints a line of "id logit" pairs for each pass and length.
// With --guess, each pass takes the guess before it, and a line has the guesses from one length.

#include <iostream>
#include <iterator>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/device/device_backend.h"
#include "backend/device/devices.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/format.h"
#include "engine/draft/drafter.h"
#include "model/text_tower.h"

namespace culet {
namespace {

Step PromptStep(const std::vector<TokenId>& ids, int window, PageTable pages,
                const std::vector<int>& lengths) {
  Step step = {.page_tables = {{pages, pages}}};
  for (int at = 0; at < std::ssize(ids); ++at) {
    step.rows.push_back({ids[at], at, 0, {{std::max(at - window + 1, 0), at + 1}, {0, at + 1}}});
  }
  for (const int length : lengths) step.wanted.push_back(length - 1);
  return step;
}

std::unique_ptr<Backend> MakeBackend(const std::string& name, const Program& program,
                                     const BackendOptions& options) {
  if (name == "cpu") return MakeCpuBackend(program, options);
  auto backend =
      device::MakeDeviceBackend(device::OpenGpu(device::FindDevice(name), 1), program, {}, options);
  backend->SetSpareBytes(size_t{1} << 30);
  return backend;
}

void PrintGuesses(Drafter& drafter, std::span<DraftChain> chains, int passes, bool on_gpu) {
  std::vector<TokenId> guesses(chains.size() * passes);
  if (on_gpu) {
    std::ranges::copy(drafter.GuessRound(chains, passes), guesses.begin());
  } else {
    for (int pass = 0; pass < passes; ++pass) {
      drafter.Advance(chains);
      for (size_t i = 0; i < chains.size(); ++i) guesses[i * passes + pass] = chains[i].token;
    }
  }
  for (int i = 0; i < std::ssize(guesses); ++i) {
    fmt::print("{}{}", guesses[i], (i + 1) % passes == 0 ? '\n' : ' ');
  }
}

void Run(std::vector<std::string> words) {
  const bool guesses = words.at(0) == "--guess";
  const std::string device = guesses ? words.at(1) : "cpu";
  if (guesses) words.erase(words.begin(), words.begin() + 2);
  const Checkpoint target = OpenCheckpoint(words.at(0));
  const std::vector<TokenId> ids(std::istream_iterator<TokenId>(std::cin), {});
  std::vector<int> lengths;
  for (size_t i = 4; i < words.size(); ++i) lengths.push_back(std::stoi(words[i]));
  const auto count = static_cast<int>(ids.size());
  const BackendOptions options = {
      .precision = words.at(2) == "exact" ? Precision::kExact : Precision::kFast,
      .max_rows = count,
      .max_wanted = static_cast<int>(lengths.size()),
      .max_positions = count,
      .max_sequences = static_cast<int>(lengths.size())};
  const auto backend = MakeBackend(device, BuildTextTower(target), options);
  Drafter drafter(OpenDrafter(words.at(1), target), target, *backend, options);

  std::vector<PageId> pages(DivideUp(count, kPagePositions));
  std::iota(pages.begin(), pages.end(), 0);
  backend->Load({static_cast<int>(pages.size()), static_cast<int>(pages.size())});
  drafter.Load();
  for (const KvKind kind : kKvKinds) {
    for (const PageId page : pages) backend->ProvidePage(kind, page);
  }
  const Step step = PromptStep(ids, target.config.window, pages, lengths);
  backend->Run(step);

  std::vector<DraftChain> chains;
  for (int i = 0; i < std::ssize(lengths); ++i) {
    const PageTable held = PageTable(pages).first(DivideUp(lengths[i], kPagePositions));
    chains.push_back(
        {ids.at(lengths[i]), backend->Output(i, kHiddenOutput), lengths[i], {held, held}});
  }
  const int passes = std::stoi(words.at(3));
  if (guesses) return PrintGuesses(drafter, chains, passes, device != "cpu");
  for (int pass = 0; pass < passes; ++pass) {
    for (DraftChain& chain : chains) chain.token = ids.at(chain.length + pass);
    drafter.Advance(chains);
    for (int i = 0; i < std::ssize(chains); ++i) {
      for (const Candidate& best : drafter.Best(i, target.config.vocab_size)) {
        fmt::print("{} {} ", best.id, best.logit);
      }
      fmt::print("\n");
    }
  }
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
