// Licensed under the MIT License.

// What the CUDA provider calls for the sake of replay.

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace onnxruntime::replay {

// A replay::Gpu, which the provider gives as its execution handle.
const void* GpuHandle();

// Comes before a copy, and says whether that has now been dealt with. One that waits for its end has no stream.
bool TakeOverCopy(void* to, bool to_gpu, const void* from, bool from_gpu, size_t bytes, cudaStream_t stream);

}  // namespace onnxruntime::replay
