#include "text/grammar/schema_compiler.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "text/grammar/schema_keywords.h"
#include "text/schema/python_value.h"
#include "text/schema/schema_references.h"
#include "text/schema/tool_schema.h"

namespace culet {
namespace {

constexpr size_t kMaxCombinatorDepth = 128;  // Of $ref, allOf and anyOf within each other.

// Any one of these will do.
using Alternatives = std::vector<Demands>;

uint64_t KeyHash(std::string_view key, Notation notation) {
  uint64_t hash = kEmptyKeyHash;
  while (!key.empty()) {
    const Utf8Character character = ReadUtf8(key);
    hash = ExtendKeyHash(hash, character.code, notation);
    key.remove_prefix(character.length);
  }
  return hash;
}

// A choice stands for the values that meet a set of demands. Each set is compiled once, which is
// what ends a recursion.
class SchemaCompiler {
 public:
  SchemaCompiler(const Json& root, bool strict, Grammar& grammar, SchemaWork* total_work)
      : root_(root), strict_(strict), grammar_(grammar), total_work_(total_work) {}

  CompiledSchema Run() {
    const size_t first_choice = grammar_.choices.size();
    const Json object = ParseJson(kAnyObjectSchema, "a type");
    Demands demands = {{&root_}};
    if (in_calls() || (root_.contains("properties") && !root_.contains("type"))) {
      demands.push_back({&object});
    }
    const int root = ChoiceFor(std::move(demands));
    for (; !waiting_.empty(); waiting_.pop_front()) {
      Compile(waiting_.front()->first, waiting_.front()->second);
    }
    MeasureDepths(first_choice);
    if (grammar_.choices[root].depth > kMaxValueDepth) {
      Fail("no {} satisfies it, nested at most {} deep", in_calls() ? "object" : "value",
           kMaxValueDepth);
    }
    return {root, {unenforced_.begin(), unenforced_.end()}};
  }

 private:
  using Kind = ValueForm::Kind;
  using Choices = std::map<Demands, int>;

  bool in_calls() const { return grammar_.notation == Notation::kCall; }

  void Spend(size_t steps) {
    work_ += steps;
    if (total_work_ != nullptr) total_work_->Add(steps);
    if (work_ > kMaxSchemaWork) {
      Fail("it is too complex: with its alternatives multiplied out, it has over {} parts",
           kMaxSchemaWork);
    }
  }

  void CannotEnforce(std::string_view keyword, std::string_view detail = "") {
    if (strict_) {
      Fail(
          "the keyword \"{}\"{} cannot be enforced; remove it, or send the schema in a request "
          "without \"strict\"",
          keyword, detail);
    }
    unenforced_.emplace(keyword);
  }

  // The member `keyword` of `schema` if it has the given type, else null.
  const Json* Keyword(const Json& schema, std::string_view keyword, Json::value_t type) {
    const Json& value = MemberOrNull(schema, keyword);
    if (value.type() == type) return &value;
    if (strict_ && !value.is_null()) {
      Fail("\"{}\" must be a JSON {}, not {:.60}", keyword, Json(type).type_name(),
           DumpJson(value));
    }
    return nullptr;
  }

  int ChoiceFor(Demands demands) {
    Spend(1 + demands.size());
    // The order is kept, since that of an object's keys follows from it.
    std::set<Demand> seen;
    std::erase_if(demands, [&](const Demand& demand) { return !seen.insert(demand).second; });
    const auto [entry, is_new] = choices_.try_emplace(std::move(demands), grammar_.choices.size());
    if (is_new) {
      grammar_.choices.emplace_back();
      waiting_.emplace_back(entry);
    }
    return entry->second;
  }

  void Combine(Alternatives& all, const Alternatives& more) {
    Alternatives product;
    for (const Demands& first : all) {
      for (const Demands& second : more) {
        Spend(first.size() + second.size() + 1);
        Demands& both = product.emplace_back(first);
        both.insert(both.end(), second.begin(), second.end());
      }
    }
    all = std::move(product);
  }

  // In the result, only a schema's own keywords are left to be read.
  Alternatives Expand(const Json& schema) {
    Spend(1);
    if (!schema.is_object()) {
      if (strict_ && !schema.is_boolean()) {
        Fail("a schema must be an object, true or false, not {:.60}", DumpJson(schema));
      }
      return Alternatives(schema == false ? 0 : 1);
    }
    // A schema that refers to itself with no array or object in between adds no value by that.
    if (std::ranges::count(expanding_, &schema) > 0) return {};
    if (expanding_.size() == kMaxCombinatorDepth) {
      Fail("$ref, allOf and anyOf are nested more than {} deep", kMaxCombinatorDepth);
    }
    Spend(schema.size() / 8);
    if (const std::string_view keyword = FindUnenforcedKeyword(schema); !keyword.empty()) {
      CannotEnforce(keyword);
    }
    expanding_.push_back(&schema);
    Alternatives all = {Demands{{&schema}}};
    if (const Json* target = Follow(schema)) Combine(all, Expand(*target));
    if (const Json* parts = Keyword(schema, "allOf", Json::value_t::array)) {
      for (const Json& part : *parts) Combine(all, Expand(part));
    }
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const Json* options = Keyword(schema, keyword, Json::value_t::array);
      if (options == nullptr) continue;
      Alternatives any;
      for (const Json& option : *options)
        std::ranges::move(Expand(option), std::back_inserter(any));
      Combine(all, any);
    }
    if (const Json* values = Keyword(schema, "enum", Json::value_t::array)) {
      Alternatives any;
      for (const Json& value : *values) any.push_back({{&value, true}});
      Combine(all, any);
    }
    if (schema.contains("const")) Combine(all, {Demands{{&MemberOrNull(schema, "const"), true}}});
    expanding_.pop_back();
    return all;
  }

  const Json* Follow(const Json& schema) {
    const Json* reference = Keyword(schema, "$ref", Json::value_t::string);
    if (reference == nullptr) return nullptr;
    const auto& text = reference->get_ref<const std::string&>();
    const auto [entry, is_new] = targets_.try_emplace(text);
    if (is_new) entry->second = ResolveReference(root_, text);
    if (entry->second == nullptr) {
      CannotEnforce("$ref", fmt::format(", whose target {:.60} is not in the schema,", text));
    }
    return entry->second;
  }

  void Compile(const Demands& demands, int choice) {
    Alternatives all(1);
    for (const Demand& demand : demands) {
      Combine(all, demand.is_value ? Alternatives{Demands{demand}} : Expand(*demand.json));
    }
    std::vector<ValueForm> forms = {{.kind = Kind::kConstants}, {.kind = Kind::kNumberConstants}};
    for (const Demands& alternative : all) {
      AddForms(alternative, forms);
      if (forms.size() > kMaxAlternatives + 2) {
        Fail("it is too complex: one of its values has over {} alternatives", kMaxAlternatives);
      }
    }
    for (ValueForm& form : forms) {
      if (form.kind <= Kind::kNumberConstants && form.spellings.empty()) continue;
      if (form.least > form.most) continue;
      std::sort(form.spellings.begin(), form.spellings.end());
      grammar_.choices[choice].forms.push_back(static_cast<int>(grammar_.forms.size()));
      grammar_.forms.push_back(std::move(form));
    }
  }

  std::string SpellString(const std::string& text) {
    Spend(text.size() / 64);
    return in_calls() ? kQuoteByte + text + kQuoteByte : DumpJson(text);
  }

  // The first two of `forms` collect the constants.
  void AddForms(const Demands& demands, std::vector<ValueForm>& forms) {
    for (const Demand& demand : demands) Spend(demand.json->size() / 8);
    const ValueBounds bounds = ReadBounds(demands, /*lenient=*/!strict_);
    if (const Json* constant = bounds.constant) {
      if (!bounds.HoldsConstant()) return;
      forms[constant->is_number() ? 1 : 0].spellings.push_back(
          {constant->is_string() ? SpellString(constant->get_ref<const std::string&>())
                                 : DumpJson(*constant)});
      return;
    }
    const auto has = [&](JsonTypeBit type) { return (bounds.types & type) != 0; };
    if (has(kNullBit)) forms[0].spellings.push_back({"null"});
    if (has(kBooleanBit))
      forms[0].spellings.insert(forms[0].spellings.end(), {{"true"}, {"false"}});
    if (has(kFractionBit)) {
      if (!bounds.number_keyword.empty()) {
        CannotEnforce(bounds.number_keyword, ", on a number that need not be an integer,");
      }
      forms.push_back({Kind::kNumber});
    } else if (has(kIntegerBit)) {
      forms.push_back({Kind::kInteger, bounds.integers.least, bounds.integers.most});
    }
    if (has(kStringBit)) {
      forms.push_back({Kind::kString, bounds.characters.least, bounds.characters.most});
    }
    if (has(kArrayBit)) forms.push_back(ArrayForm(demands, bounds.items));
    if (has(kObjectBit)) forms.push_back(ObjectForm(demands));
  }

  ValueForm ArrayForm(const Demands& demands, ValueBounds::Range count) {
    struct Items {
      const Json* first;  // A list, or null.
      const Json* rest;   // A schema, or null.
      bool are_values;
    };
    std::vector<Items> all;
    size_t listed = 0;
    for (const auto& [json, is_value] : demands) {
      Items items = {json, nullptr, is_value};
      if (!is_value) {
        const Json& given = MemberOrNull(*json, "items");  // Before 2020-12, perhaps a list.
        items.first =
            given.is_array() ? &given : Keyword(*json, "prefixItems", Json::value_t::array);
        const Json& rest = given.is_array() ? MemberOrNull(*json, "additionalItems") : given;
        if (!rest.is_null()) items.rest = &rest;
      }
      if (items.first != nullptr) listed = std::max(listed, items.first->size());
      all.push_back(items);
    }
    ValueForm form = {Kind::kArray, count.least, count.most};
    for (size_t i = 0; i <= listed; ++i) {
      Spend(all.size());
      Demands item;
      for (const auto& [first, rest, are_values] : all) {
        if (first != nullptr && i < first->size()) {
          item.push_back({&(*first)[i], are_values});
        } else if (rest != nullptr) {
          item.push_back({rest});
        }
      }
      form.others = ChoiceFor(std::move(item));
      if (i < listed) form.properties.push_back({form.others, std::cmp_less(i, count.least)});
    }
    return form;
  }

  // What one demand says of an object's properties.
  struct Members {
    std::map<std::string_view, Demand> listed;
    const Json* others = nullptr;  // Null if it says nothing.
  };

  // The keys that an object's demands name, in the order in which they first do.
  struct Keys {
    std::vector<const std::string*> names;
    std::map<std::string_view, bool> required;
    bool listed = false;  // As `properties`.
    bool open = false;    // Some keyword speaks of other keys.

    void Add(const std::string& name, bool is_required) {
      const auto [entry, is_new] = required.try_emplace(name, false);
      if (is_new) names.push_back(&name);
      entry->second |= is_required;
    }
  };

  Members ReadMembers(const Demand& demand, Keys& keys) {
    const Json& json = *demand.json;
    Members members;
    const Json* listed =
        demand.is_value ? &json : Keyword(json, "properties", Json::value_t::object);
    if (listed != nullptr) {
      Spend(listed->size());
      keys.listed |= !listed->empty() || &json == &root_;
      for (const auto& [name, member] : listed->get_ref<const Json::object_t&>()) {
        members.listed[name] = {&member, demand.is_value};
        keys.Add(name, demand.is_value);
      }
    }
    if (demand.is_value) {
      members.others = &false_;
    } else if (json.contains("patternProperties")) {  // Nothing tells which keys it is about.
      keys.open = true;
    } else if (const Json& others = MemberOrNull(json, "additionalProperties"); !others.is_null()) {
      members.others = &others;
      keys.open = true;
    }
    return members;
  }

  void ReadRequired(const Json& schema, Keys& keys) {
    const Json* required = Keyword(schema, "required", Json::value_t::array);
    if (required == nullptr) return;
    Spend(required->size());
    for (const Json& name : *required) {
      if (name.is_string()) {
        keys.Add(name.get_ref<const std::string&>(), true);
      } else if (strict_) {
        Fail("\"required\" must list strings, not {:.60}", DumpJson(name));
      }
    }
  }

  ValueForm ObjectForm(const Demands& demands) {
    Keys keys;
    std::vector<Members> all;
    all.reserve(demands.size());
    for (const Demand& demand : demands) all.push_back(ReadMembers(demand, keys));
    for (const Demand& demand : demands) {
      if (!demand.is_value) ReadRequired(*demand.json, keys);
    }
    // `name` is null for a key that nothing names.
    const auto value_of = [&](const std::string* name) {
      Spend(all.size());
      Demands value;
      for (const auto& [listed, others] : all) {
        if (const auto found = name ? listed.find(*name) : listed.end(); found != listed.end()) {
          value.push_back(found->second);
        } else if (others != nullptr) {
          value.push_back({others});
        }
      }
      return ChoiceFor(std::move(value));
    };
    ValueForm form = {Kind::kObject};
    // A schema that lists properties seldom means to invite others, and a model would invent them.
    form.others = keys.listed && !keys.open ? Grammar::kNothing : value_of(nullptr);
    for (const std::string* name : keys.names) {
      form.spellings.push_back({SpellKey(*name), static_cast<int>(form.properties.size())});
      form.properties.push_back({value_of(name), keys.required[*name]});
      form.required += form.properties.back().required;
      form.key_hashes.push_back(KeyHash(*name, grammar_.notation));
    }
    std::ranges::sort(form.key_hashes);
    return form;
  }

  // In a call, with its colon.
  std::string SpellKey(const std::string& name) {
    if (!in_calls()) return SpellString(name);
    if (!CanBeKnownBareKey(name)) return SpellString(name) + ':';
    Spend(name.size() / 64);
    if (!std::ranges::all_of(name, IsBareKeyByte) || name.ends_with(' ')) {
      grammar_.odd_keys.push_back(name);
    }
    return name + ':';
  }

  int DepthOf(const ValueForm& form) const {
    if (form.kind != Kind::kArray && form.kind != Kind::kObject) return 0;
    int deepest = 0;
    for (const ValueForm::Property& property : form.properties) {
      if (property.required) deepest = std::max(deepest, grammar_.choices[property.value].depth);
    }
    if (form.kind == Kind::kArray && form.least > std::ssize(form.properties)) {
      deepest = std::max(deepest, grammar_.choices[form.others].depth);
    }
    return deepest >= kMaxValueDepth ? kNoLimit : deepest + 1;
  }

  // Each round settles at least one more level. What never gets a depth has no value.
  void MeasureDepths(size_t first_choice) {
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t i = grammar_.choices.size(); i-- > first_choice;) {
        ValueChoice& choice = grammar_.choices[i];
        for (const int index : choice.forms) {
          ValueForm& form = grammar_.forms[index];
          const int depth = DepthOf(form);
          changed |= std::exchange(form.depth, depth) != depth;
          choice.depth = std::min(choice.depth, depth);
        }
      }
    }
  }

  const Json& root_;
  const Json false_ = false;
  bool strict_;
  Grammar& grammar_;
  SchemaWork* total_work_;
  Choices choices_;
  std::deque<Choices::const_iterator> waiting_;
  std::vector<const Json*> expanding_;
  std::map<std::string_view, const Json*> targets_;
  std::set<std::string> unenforced_;
  size_t work_ = 0;
};

}  // namespace

void SchemaWork::Add(size_t steps) {
  constexpr size_t kBytesPerStep = 96;
  constexpr size_t kStepsAhead = 64;
  steps_ += steps;
  if (!reserve_ || steps_ <= reserved_steps_) return;
  const size_t more = steps_ + kStepsAhead - reserved_steps_;
  reserve_(kBytesPerStep * more);
  reserved_steps_ += more;
}

CompiledSchema CompileSchema(std::string_view schema, bool strict, Grammar& grammar,
                             SchemaWork* total_work) {
  if (schema.size() > kMaxSchemaBytes) {
    Fail("expected a schema of at most {} bytes, found {}", kMaxSchemaBytes, schema.size());
  }
  const Json root = ParseJson(schema, "the schema");
  return SchemaCompiler(root, strict, grammar, total_work).Run();
}

}  // namespace culet
