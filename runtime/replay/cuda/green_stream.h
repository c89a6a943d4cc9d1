// Licensed under the MIT License.

// While an ordinary stream is recorded, CUDA fails any thread that waits for the whole GPU. A stream of a green
// context, CUDA's lightweight kind, is free of that. These calls are the driver's, and older ones lack them.

#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

namespace onnxruntime::replay::green {

template <typename... Arguments>
bool Call(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto function = reinterpret_cast<int (*)(Arguments...)>(driver ? dlsym(driver, name) : nullptr);
  return function != nullptr && function(arguments...) == 0;
}

inline bool Owns(cudaStream_t stream) {
  void* context = nullptr;
  return Call("cuStreamGetGreenCtx", stream, &context) && context != nullptr;
}

// Null if the driver cannot make one.
inline cudaStream_t NewStream(void* context) {
  cudaStream_t stream = nullptr;
  return context && Call("cuGreenCtxStreamCreate", &stream, context, cudaStreamNonBlocking, 0) ? stream : nullptr;
}

// A context with every multiprocessor, or null. NVIDIA does not promise that it keeps a recording apart, so that
// is tried.
inline void* NewContext(int device) {
  constexpr int kMultiprocessors = 1, kDefaultStream = 1;  // From cuda.h
  alignas(16) char resource[1024] = {};
  void *description = nullptr, *context = nullptr;
  if (!Call("cuDeviceGetDevResource", device, +resource, kMultiprocessors) ||
      !Call("cuDevResourceGenerateDesc", &description, +resource, 1) ||
      !Call("cuGreenCtxCreate", &context, description, device, kDefaultStream)) {
    return nullptr;
  }
  const cudaStream_t stream = NewStream(context);
  bool apart = false;
  if (stream != nullptr && cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) == cudaSuccess) {
    const bool waited = cudaDeviceSynchronize() == cudaSuccess;
    cudaGraph_t graph = nullptr;
    apart = cudaStreamEndCapture(stream, &graph) == cudaSuccess && waited;
    if (graph != nullptr) cudaGraphDestroy(graph);
  }
  if (stream != nullptr) cudaStreamDestroy(stream);
  cudaGetLastError();
  if (!apart) Call("cuGreenCtxDestroy", context);
  return apart ? context : nullptr;
}

}  // namespace onnxruntime::replay::green
