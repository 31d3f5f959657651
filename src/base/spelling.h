// How a message names a setting. Code below the front ends knows a setting only by its name in
// frontend/'s tables, and each front end spells that its own way.
#pragma once

#include <string>
#include <string_view>

namespace culet {

using Speller = std::string (*)(std::string_view name, std::string_view value);

// Until a front end says otherwise: "`gpu_layers`", or with a value "`device: cpu`".
std::string Spell(std::string_view name, std::string_view value = {});

std::string SpellAsKey(std::string_view name, std::string_view value = {});   // As above.
std::string SpellAsFlag(std::string_view name, std::string_view value = {});  // "--device cpu"

void SetSpeller(Speller speller);

// While one exists, its thread spells in another way: as the client that it works for would.
class SpellingScope {
 public:
  explicit SpellingScope(Speller speller);
  ~SpellingScope();
  SpellingScope(const SpellingScope&) = delete;
  SpellingScope& operator=(const SpellingScope&) = delete;

 private:
  Speller outer_;
};

}  // namespace culet
