// Licensed under the MIT License.

// A kernel cannot return an error, and waiting for each one would stall the GPU. So a kernel that meets a bad index
// leaves a note in the host's memory, and the provider reads that note when the run ends.

#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace onnxruntime {
namespace common {
class Status;
}
namespace cuda {
namespace faults {

enum class Fault : int {
  kNone,
  kDivisionByZero,
  kWriteOutsideCache,
  kPositionOutsideCache,
  kLengthOutsideCache,
  kIndexOutsideData,
  kImageOutsideBatch,
  kTokenOutsideVocabulary,
  kIdOutsideTable
};

// Where the kernels that this thread launches leave their note.
Fault* Note();

// Follows the launch of a kernel that was given the note.
common::Status Launched(cudaStream_t stream);

// The provider's hooks. If a run does not wait for the GPU, a later run reports its fault.
void BeginRun();
common::Status EndRun(bool wait);

// A graph that any thread may replay has a note of its own, which the kernels that `record` launches are given.
Fault* NewNote();
void WithNote(Fault* note, const std::function<void()>& record);
common::Status Take(Fault* note);

}  // namespace faults
}  // namespace cuda
}  // namespace onnxruntime
