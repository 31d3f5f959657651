#include "base/spelling.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/format.h"

namespace culet {
namespace {

std::atomic<Speller> process_speller = SpellAsKey;
thread_local Speller thread_speller = nullptr;

}  // namespace

std::string Spell(std::string_view name, std::string_view value) {
  return (thread_speller != nullptr ? thread_speller : process_speller.load())(name, value);
}

std::string SpellAsKey(std::string_view name, std::string_view value) {
  return fmt::format("`{}{}{}`", name, value.empty() ? "" : ": ", value);
}

std::string SpellAsFlag(std::string_view name, std::string_view value) {
  std::string words(name);
  std::ranges::replace(words, '_', '-');
  return fmt::format("--{}{}{}", words, value.empty() ? "" : " ", value);
}

void SetSpeller(Speller speller) { process_speller = speller; }

SpellingScope::SpellingScope(Speller speller) : outer_(std::exchange(thread_speller, speller)) {}

SpellingScope::~SpellingScope() { thread_speller = outer_; }

}  // namespace culet
