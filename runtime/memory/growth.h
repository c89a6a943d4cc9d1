// Licensed under the MIT License.

#pragma once

#include <cstddef>

namespace onnxruntime::memory {

// The size to take from CUDA for a request. Up to an eighth more spares a growing shape a new block for each run.
inline size_t BlockFor(size_t bytes) {
  size_t step = 2 << 20;
  while (step * 16 <= bytes) step *= 2;
  return (bytes + step - 1) / step * step;
}

}  // namespace onnxruntime::memory
