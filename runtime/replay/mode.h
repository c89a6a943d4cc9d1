// Licensed under the MIT License.

#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>

#include "core/common/common.h"

namespace onnxruntime::replay {

// The provider option `replay`. The last three also replay where a recording may disturb other threads.
enum Mode : int { kAuto, kOff, kOn, kMapped, kCopied };

constexpr std::pair<const char*, Mode> kModes[] = {{"auto", kAuto},     {"off", kOff},       {"on", kOn},
                                                   {"mapped", kMapped}, {"copied", kCopied}, {"0", kOff},
                                                   {"1", kOn},          {"false", kOff},     {"true", kOn}};

inline Mode ParseMode(const std::string& text, const char* source) {
  std::string lower = text;
  std::transform(text.begin(), text.end(), lower.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const auto& [name, mode] : kModes) {
    if (lower == name) return mode;
  }
  ORT_THROW(source, " must be auto, off, on, mapped or copied, not '", text, "'.");
}

}  // namespace onnxruntime::replay
