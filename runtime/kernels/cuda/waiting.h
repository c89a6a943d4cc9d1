// Licensed under the MIT License.

// CUDA's own waits keep a core busy. Waking from a sleep takes 0.05 to 0.2 ms, so these poll through a short wait
// and sleep through a long one.

#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <thread>

namespace onnxruntime::cuda {

inline thread_local bool last_wait_was_long = false;

template <typename Poll, typename Sleep>
cudaError_t PollThenSleep(Poll poll, Sleep sleep) {
  constexpr std::chrono::microseconds kBrief{100}, kLong{2000};
  cudaError_t status = poll();
  if (status != cudaErrorNotReady) return status;

  // A program that has called cudaSetDeviceFlags gets what it chose.
  unsigned flags = 0;
  cudaGetDeviceFlags(&flags);
  const unsigned chosen = flags & cudaDeviceScheduleMask;
  if (chosen == cudaDeviceScheduleBlockingSync) return sleep();

  const auto start = std::chrono::steady_clock::now();
  const auto waited = [&] { return std::chrono::steady_clock::now() - start; };
  const auto patience = last_wait_was_long ? kBrief : kLong;
  while (status == cudaErrorNotReady) {
    if (chosen == cudaDeviceScheduleYield) std::this_thread::yield();
    status = chosen == cudaDeviceScheduleAuto && waited() > patience ? sleep() : poll();
  }
  // The brief waits that end a run say nothing of the next one.
  if (waited() > kBrief) last_wait_was_long = waited() > kLong;
  return status;
}

// The event must have the flag cudaEventBlockingSync.
inline cudaError_t WaitFor(cudaEvent_t event) {
  return PollThenSleep([&] { return cudaEventQuery(event); }, [&] { return cudaEventSynchronize(event); });
}

inline cudaError_t WaitFor(cudaStream_t stream) {
  const auto sleep = [&] {
    cudaEvent_t event = nullptr;
    cudaError_t status = cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming);
    if (status != cudaSuccess) return status;
    status = cudaEventRecord(event, stream);
    if (status == cudaSuccess) status = cudaEventSynchronize(event);
    cudaEventDestroy(event);
    return status;
  };
  return PollThenSleep([&] { return cudaStreamQuery(stream); }, sleep);
}

inline bool IsRecording(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  return cudaStreamIsCapturing(stream, &capture) != cudaSuccess || capture != cudaStreamCaptureStatusNone;
}

}  // namespace onnxruntime::cuda
