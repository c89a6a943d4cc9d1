// Licensed under the MIT License.

// ORT's defaults are a server's. These let the sessions on a GPU share a board's small memory and few cores.

#pragma once

namespace onnxruntime {
class ExecutionProviders;
class SessionState;
struct SessionOptions;

namespace memory {

// False without CUDA, or if the caller has set up the GPU's memory or may record graphs that point into it.
bool MayShare(const ExecutionProviders& providers, const SessionOptions& options);

// The first comes before the weights load. After the second, only they are left in the session's own arena.
void GrowByNeed(const SessionState& state);
void ShareScratch(SessionState& state);

// Gives the unused part of the scratch memory back to CUDA, if it is shared.
void TrimScratch(const SessionState& state);

// Lets the session's own threads sleep as soon as they have no work, unless the caller has chosen.
void StopSpinning(const SessionState& state);

}  // namespace memory
}  // namespace onnxruntime
