// Licensed under the MIT License.

#include "jetson/memory/session/sharing.h"

#include "core/framework/bfc_arena.h"
#include "core/framework/session_state.h"
#include "core/session/onnxruntime_session_options_config_keys.h"

namespace onnxruntime::memory {
namespace {

BFCArena* AsArena(const AllocatorPtr& allocator) {
  const bool is_arena = allocator != nullptr && allocator->Info().alloc_type == OrtArenaAllocator;
  return is_arena ? static_cast<BFCArena*>(allocator.get()) : nullptr;
}

// It holds no memory yet.
AllocatorPtr NewAllocator(const ExecutionProviders& providers) {
  const IExecutionProvider* cuda = providers.Get(kCudaExecutionProvider);
  return cuda ? const_cast<IExecutionProvider*>(cuda)->CreatePreferredAllocators().front() : nullptr;
}

AllocatorPtr AllocatorOf(const SessionState& state) {
  const IExecutionProvider* cuda = state.GetExecutionProviders().Get(kCudaExecutionProvider);
  return cuda ? state.GetAllocator(cuda->GetOrtDeviceByMemType(OrtMemTypeDefault)) : nullptr;
}

}  // namespace

bool MayShare(const ExecutionProviders& providers, const SessionOptions& options) {
  for (const auto& provider : providers) {
    if (provider->IsGraphCaptureEnabled() || provider->GetProviderOptions()["has_user_compute_stream"] == "1") {
      return false;
    }
  }
  const AllocatorPtr allocator = NewAllocator(providers);
  return AsArena(allocator) && AsArena(allocator)->HasDefaultSettings() &&
         options.config_options.GetConfigOrDefault(kOrtSessionOptionsConfigUseEnvAllocators, "0") != "1";
}

void GrowByNeed(const SessionState& state) {
  if (BFCArena* arena = AsArena(AllocatorOf(state))) arena->GrowByNeed();
}

void ShareScratch(SessionState& state) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<IAllocator>> by_device;
  TrimScratch(state);
  const std::lock_guard<std::mutex> lock(mutex);
  std::weak_ptr<IAllocator>& shared = by_device[AllocatorOf(state)->Info().device.Id()];
  AllocatorPtr scratch = shared.lock();
  if (scratch == nullptr) {
    shared = scratch = NewAllocator(state.GetExecutionProviders());
    AsArena(scratch)->GrowByNeed();
  }
  state.UpdateAllocatorsWithEnvAllocators({scratch});
}

void TrimScratch(const SessionState& state) {
  BFCArena* arena = AsArena(AllocatorOf(state));
  if (arena != nullptr && arena->GrowsByNeed()) ORT_IGNORE_RETURN_VALUE(arena->Shrink());
}

void StopSpinning(const SessionState& state) {
  const auto nodes = state.GetGraphViewer().Nodes();
  const bool uses_gpu = std::any_of(nodes.begin(), nodes.end(), [](const Node& node) {
    return node.GetExecutionProviderType() == kCudaExecutionProvider ||
           node.GetExecutionProviderType() == kTensorrtExecutionProvider;
  });
  const SessionOptions& options = state.GetSessionOptions();
  const auto is_set = [&](const char* key) { return options.config_options.GetConfigEntry(key).has_value(); };
  if (!uses_gpu || !options.use_per_session_threads || is_set(kOrtSessionOptionsConfigForceSpinningStop)) return;
  for (const auto& [pool, key] :
       {std::pair(state.GetThreadPool(), kOrtSessionOptionsConfigAllowIntraOpSpinning),
        std::pair(state.GetInterOpThreadPool(), kOrtSessionOptionsConfigAllowInterOpSpinning)}) {
    if (pool != nullptr && !is_set(key)) pool->DisableSpinning();
  }
}

}  // namespace onnxruntime::memory
