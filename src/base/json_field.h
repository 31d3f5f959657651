// A value in a request's body, with its path for errors. A missing member reads as null.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace culet {

// The message starts with the field's path.
class FieldError : public Error {
 public:
  FieldError(std::string field, const std::string& message, bool is_missing = false)
      : Error(ErrorKind::kFailure, message), field_(std::move(field)), is_missing_(is_missing) {}

  const std::string& field() const { return field_; }
  bool is_missing() const { return is_missing_; }

 private:
  std::string field_;
  bool is_missing_;
};

// Refers to the value, which must outlive it. A function that finds the wrong type throws.
class JsonField {
 public:
  JsonField(const nlohmann::ordered_json& value, std::string path)
      : value_(value), path_(std::move(path)) {}

  const nlohmann::ordered_json& value() const { return value_; }
  const std::string& path() const { return path_; }

  JsonField operator[](std::string_view key) const;

  // Of a list that may be missing.
  std::vector<JsonField> Items() const;
  template <typename Item>
  std::vector<Item> List(Item (*read)(const JsonField&)) const {
    std::vector<Item> items;
    for (const JsonField& item : Items()) items.push_back(read(item));
    return items;
  }

  std::string String() const;
  std::string StringOr(const char* fallback) const;
  std::string Name() const;  // A string that is not empty.
  bool BooleanOr(bool fallback) const;
  std::optional<double> Number(double low, double high) const;
  // The JSON text of an object, or nothing for null.
  std::string ObjectText() const;

  // Throws FieldError: "PATH: expected EXPECTED, found VALUE".
  [[noreturn]] void Refuse(std::string_view expected) const;

 private:
  const nlohmann::ordered_json& value_;
  std::string path_;
};

}  // namespace culet
