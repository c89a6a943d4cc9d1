// Licensed under the MIT License.

#include "jetson/kernels/cuda/faults.h"

#include <atomic>
#include <optional>
#include <utility>

#include "core/providers/cuda/cuda_common.h"
#include "jetson/kernels/cuda/waiting.h"

namespace onnxruntime {
namespace cuda {
namespace faults {
namespace {

// A thread has its own note, as it has its own CUDA graphs. So runs at the same time do not get each other's errors.
struct ThreadState {
  Fault* note = nullptr;
  bool in_run = false;
  std::optional<cudaStream_t> launched_on;
};

thread_local ThreadState this_thread;

const char* Explain(Fault fault) {
  switch (fault) {
    case Fault::kDivisionByZero:
      return "Div or Mod: it asks for an integer division by zero.";
    case Fault::kWriteOutsideCache:
      return "TensorScatter: one of write_indices is negative, or its update exceeds the cache. Give the cache more "
             "room.";
    case Fault::kPositionOutsideCache:
      return "One of position_ids is out of range of cos_cache and sin_cache.";
    case Fault::kLengthOutsideCache:
      return "Attention: seqlens_k, past_sequence_length, cache_indirection or an offset in the mask is out of range "
             "of the tokens, the cache, cos_cache or attention_bias.";
    case Fault::kIndexOutsideData:
      return "GatherND: invalid index found, which is out of range of the data.";
    case Fault::kImageOutsideBatch:
      return "RoiAlign: one of batch_indices is out of range of the batch.";
    case Fault::kTokenOutsideVocabulary:
      return "NGramRepeatBlock: one of input_ids is not in the vocabulary.";
    default:
      return "EmbedLayerNormalization: an input index is out of range of its embedding.";
  }
}

}  // namespace

// Threads take the notes in turn. They are never freed, because a CUDA graph keeps their addresses.
Fault* NewNote() {
  constexpr size_t kNotes = 4096;
  static std::atomic<size_t> taken{0};
  static Fault* const notes = [] {
    void* memory = nullptr;
    CUDA_CALL_THROW(cudaHostAlloc(&memory, kNotes * sizeof(Fault), cudaHostAllocPortable | cudaHostAllocMapped));
    return static_cast<Fault*>(memory);
  }();
  Fault* note = notes + taken++ % kNotes;
  *note = Fault::kNone;
  return note;
}

Fault* Note() {
  if (this_thread.note == nullptr) this_thread.note = NewNote();
  return this_thread.note;
}

Status Launched(cudaStream_t stream) {
  this_thread.launched_on = stream;
  // In the parallel execution mode, this may be a pool's thread, on which no run ends.
  return this_thread.in_run ? Status::OK() : EndRun(true);
}

void BeginRun() {
  this_thread.in_run = true;
  this_thread.launched_on.reset();
}

Status EndRun(bool wait) {
  this_thread.in_run = false;
  const auto stream = std::exchange(this_thread.launched_on, std::nullopt);
  if (wait && stream) CUDA_RETURN_IF_ERROR(WaitFor(*stream));
  return this_thread.note ? Take(this_thread.note) : Status::OK();
}

void WithNote(Fault* note, const std::function<void()>& record) {
  const ThreadState before = std::exchange(this_thread, {note, true, std::nullopt});
  const auto restore = gsl::finally([&] { this_thread = before; });
  record();
}

Status Take(Fault* note) {
  const Fault fault = *note;
  if (fault == Fault::kNone) return Status::OK();
  *note = Fault::kNone;
  return ORT_MAKE_STATUS(ONNXRUNTIME, INVALID_ARGUMENT, Explain(fault));
}

}  // namespace faults
}  // namespace cuda
}  // namespace onnxruntime
