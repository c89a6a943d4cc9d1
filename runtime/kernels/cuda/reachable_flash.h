// Chooses the flash attention kernel for a call. Only the kernels named here are compiled.
#pragma once

#include <initializer_list>
#include <stdexcept>

#include "contrib_ops/cuda/bert/flash_attention/flash.h"
#include "contrib_ops/cuda/bert/flash_attention/static_switch.h"

namespace onnxruntime {
namespace flash {

[[noreturn]] inline void throw_unreachable() {
  throw std::logic_error("This build has no flash attention kernel for these parameters.");
}

// No Orin has an x86 processor, so such a build is where an Orin's tiles can be tested.
#ifdef __x86_64__
constexpr bool kCanActAsOrin = true;
#else
constexpr bool kCanActAsOrin = false;
#endif

#ifdef __CUDA_ARCH_LIST__
constexpr bool is_built_for(int lowest_sm, int highest_sm) {
  for (int arch : {__CUDA_ARCH_LIST__}) {
    if (lowest_sm <= arch / 10 && arch / 10 <= highest_sm) return true;
  }
  return false;
}

constexpr bool kHasSm8xTiles = kCanActAsOrin || is_built_for(80, 89);
#ifdef ORT_FLASH_SEVERAL_SMS  // nvcc then lists only the oldest
constexpr bool kHasOtherTiles = true;
#else
constexpr bool kHasOtherTiles = is_built_for(80, 86) || is_built_for(88, 999);
#endif

inline bool takes_sm8x_tiles(const cudaDeviceProp& device) {
  return !kHasOtherTiles || (kHasSm8xTiles && device.major == 8 && device.minor > 0);
}
#endif

enum Switch : int {
  kCausal = 1,
  kLocal = 2,
  kEvenMN = 4,
  kEvenK = 8,
  kSoftcap = 16,
  kSplit = 32,
  kAppend = 64,
  // The split kernel reads these three from its parameters, so this one answers any call.
  kGeneral = kLocal | kSoftcap | kAppend,
};

template <int kValue>
struct Switches {
  static constexpr bool has(Switch wanted) { return (kValue & wanted) != 0; }
};

// Most models have one of these head sizes, which is worth kernels of their own.
constexpr bool is_common(int head_dim) { return head_dim == 64 || head_dim == 128; }

inline bool has_window_or_cap(const Flash_fwd_params& params) {
  const bool has_window = !params.is_causal && (params.window_size_left >= 0 || params.window_size_right >= 0);
  return has_window || params.softcap > 0;
}

// Only ORT's GroupQueryAttention, which ours replaces, has a window or a cap.
template <int kHeadDim, typename Launch>
void choose_kernel(const Flash_fwd_params& params, bool is_even_MN, Launch launch) {
  if (has_window_or_cap(params)) throw_unreachable();
  if constexpr (is_common(kHeadDim)) {
    if (params.d == kHeadDim) {
      return is_even_MN ? launch(Switches<kEvenK | kEvenMN>{}) : launch(Switches<kEvenK>{});
    }
  }
  launch(Switches<0>{});
}

// The operators have only fp16, append nothing, and come here only to split.
template <int kHeadDim, bool kBf16, typename Launch>
void choose_split_kernel(Flash_fwd_params& params, bool is_even_MN, Launch launch) {
  if (kBf16 || params.num_splits <= 1 || params.knew_ptr != nullptr || params.block_table != nullptr) {
    throw_unreachable();
  }
  if constexpr (is_common(kHeadDim)) {
    if (params.d == kHeadDim && !has_window_or_cap(params)) {
      return BOOL_SWITCH(params.is_causal, Is_causal, [&] {
        constexpr int kPlain = kSplit | kEvenK | (Is_causal ? kCausal : 0);
        is_even_MN ? launch(Switches<kPlain | kEvenMN>{}) : launch(Switches<kPlain>{});
      });
    }
  }
  if (params.window_size_right < 0) {
    params.window_size_left = params.seqlen_k;
    params.window_size_right = params.seqlen_q;
  }
  launch(Switches<kSplit | kGeneral>{});
}

}  // namespace flash
}  // namespace onnxruntime
