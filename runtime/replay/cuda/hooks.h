// Licensed under the MIT License.

// What the CUDA provider calls for the sake of replay.

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace onnxruntime::replay {

// A replay::Gpu, which the provider gives as its execution handle.
const void* GpuHandle();

// Comes before a copy on a stream, and says whether that has now been dealt with.
bool TakeOverCopy(void* to, bool to_gpu, const void* from, bool from_gpu, size_t bytes, cudaStream_t stream);

// Comes before a copy that is on no stream, and so would not be recorded. It says whether to leave it out.
bool RefuseUnrecordedCopy(bool involves_gpu);

}  // namespace onnxruntime::replay
