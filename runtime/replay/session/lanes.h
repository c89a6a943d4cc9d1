// Licensed under the MIT License.

// A lane is the memory in which graphs run, one at a time, whatever their session. A program whose runs take turns
// only ever uses the first, and so holds the scratch memory of its largest run once.

#pragma once

#include <array>
#include <map>
#include <mutex>

#include "jetson/memory/growth.h"
#include "jetson/replay/gpu.h"

namespace onnxruntime::replay {

struct Lane {
  struct Block {
    std::shared_ptr<char> memory;
    size_t size = 0;
  };

  std::timed_mutex mutex;  // For all that follows.
  std::unique_ptr<Recorder> recorder;
  Block on_gpu, mapped;
  size_t generation = 0;        // A graph from an earlier one points to memory that is gone.
  const void* owner = nullptr;  // The session for which the memory was last taken.

  bool Grow(const Gpu& gpu, Block& block, size_t bytes, const void* session) {
    if (bytes <= block.size) return true;
    ++generation;
    owner = session;
    block = {};
    block.memory = gpu.Allocate(memory::BlockFor(bytes), &block == &mapped);
    block.size = block.memory ? memory::BlockFor(bytes) : 0;
    return block.memory != nullptr;
  }

  // The sessions that remain record their graphs again, in as much memory as they need.
  void Leave(const void* session) {
    const std::lock_guard<std::timed_mutex> lock(mutex);
    if (owner != session) return;
    ++generation;
    owner = nullptr;
    on_gpu = mapped = {};
    recorder->Trim();
  }
};

constexpr size_t kLanes = 4;

// They are never destroyed, because CUDA may have shut down by then, and a subgraph remembers a recorder's stream.
inline std::array<Lane, kLanes>& LanesOf(int device) {
  static std::mutex mutex;
  static auto* const lanes = new std::map<int, std::array<Lane, kLanes>>;
  const std::lock_guard<std::mutex> lock(mutex);
  return (*lanes)[device];
}

}  // namespace onnxruntime::replay
