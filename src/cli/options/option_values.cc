#include "cli/options/option_values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "base/error.h"

namespace culet {
namespace {

constexpr double kLargestSize = 0x1p60;

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size();
}

// NaN unless all of `text` is a number.
double ToReal(const std::string& text) {
  char* stop = nullptr;
  const double value = std::strtod(text.c_str(), &stop);
  return !text.empty() && *stop == '\0' ? value : std::nan("");
}

// NaN for an unknown unit.
double UnitBytes(std::string unit) {
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  if (unit.empty() || unit == "B") return 1;
  const size_t power = std::string_view("KMGT").find(unit[0]);
  const std::string rest = unit.substr(1);
  const bool known = power != std::string::npos && (rest.empty() || rest == "B" || rest == "IB");
  return known ? std::ldexp(1.0, 10 * static_cast<int>(power + 1)) : std::nan("");
}

}  // namespace

int ParseInteger(std::string_view option, std::string_view text, int low, int high) {
  int value = 0;
  if (!ParseWhole(text, value) || value < low || value > high) {
    FailWrongCall("{} must be a whole number from {} to {}, not '{}'", option, low, high, text);
  }
  return value;
}

uint64_t ParseSeed(std::string_view option, std::string_view text) {
  uint64_t value = 0;
  if (!ParseWhole(text, value)) {
    FailWrongCall("{} must be a whole number from 0 to {}, not '{}'", option,
                  std::numeric_limits<uint64_t>::max(), text);
  }
  return value;
}

float ParseReal(std::string_view option, const std::string& text, RealRange range) {
  const double value = ToReal(text);
  if (std::isnan(value) || value < range.low || value > range.high) {
    FailWrongCall("{} must be a number from {} to {}, not '{}'", option, range.low, range.high,
                  text);
  }
  return static_cast<float>(value);
}

size_t ParseSize(std::string_view option, std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const double bytes =
      ToReal(std::string(text.substr(0, digits))) * UnitBytes(std::string(text.substr(digits)));
  if (std::isnan(bytes) || bytes < 1 || bytes > kLargestSize) {
    FailWrongCall("{} must be a size such as 512M or 6G, not '{}'", option, text);
  }
  return static_cast<size_t>(bytes);
}

Precision ParsePrecision(std::string_view option, std::string_view text) {
  for (const Precision precision : {Precision::kFast, Precision::kExact}) {
    if (text == PrecisionName(precision)) return precision;
  }
  FailWrongCall("{} must be fast or exact, not '{}'", option, text);
}

std::string_view PrecisionName(Precision precision) {
  return precision == Precision::kExact ? "exact" : "fast";
}

}  // namespace culet
