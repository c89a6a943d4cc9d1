// Licensed under the MIT License.

// A graph holds bare addresses. So while a run is recorded, the arenas leave this thread's requests to a layout. It
// places those for the GPU in one block, which other graphs use too, and keeps those for page-locked memory.

#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "core/framework/allocator.h"
#include "jetson/memory/running_stream.h"

namespace onnxruntime::replay {

class Layout {
 public:
  Layout(char* block, size_t size, std::vector<void*>& pinned) : block_(block), size_(size), pinned_(pinned) {
    current_ = this;
  }
  ~Layout() { current_ = nullptr; }
  ORT_DISALLOW_COPY_ASSIGNMENT_AND_MOVE(Layout);

  static Layout* Current() { return current_; }

  static size_t Aligned(size_t bytes) { return (bytes + kAllocAlignment - 1) / kAllocAlignment * kAllocAlignment; }

  // What does not fit the block comes from the arena, so that the recording still learns the size that it needs.
  void* Allocate(IAllocator& arena, size_t bytes) {
    current_ = nullptr;
    const auto restore = gsl::finally([this] { current_ = this; });
    const memory::RunningStream none(nullptr);
    const OrtDevice& device = arena.Info().device;
    if (device.MemType() == OrtDevice::MemType::CUDA_PINNED) return pinned_.emplace_back(arena.Alloc(bytes));
    if (device.Type() != OrtDevice::GPU) return arena.Alloc(bytes);

    const size_t length = Aligned(bytes);
    size_t start = 0;
    for (const auto& [from, to] : taken_) {
      if (from >= start + length) break;
      start = to;
    }
    void* address = start + length <= size_ ? block_ + start : arena.Alloc(bytes);
    taken_[start] = start + length;
    starts_[address] = start;
    peak_ = std::max(peak_, start + length);
    return address;
  }

  // Whether the arena has nothing more to do.
  bool Free(void* address) {
    const auto found = starts_.find(address);
    if (found == starts_.end()) return std::find(pinned_.begin(), pinned_.end(), address) != pinned_.end();
    const bool in_block = taken_[found->second] <= size_;
    taken_.erase(found->second);
    starts_.erase(found);
    return in_block;
  }

  size_t Peak() const { return peak_; }
  bool IsEmpty() const { return taken_.empty(); }

 private:
  static inline thread_local Layout* current_ = nullptr;
  char* const block_;
  const size_t size_;
  std::vector<void*>& pinned_;
  std::map<size_t, size_t> taken_;  // From each start to its end.
  std::map<void*, size_t> starts_;
  size_t peak_ = 0;
};

}  // namespace onnxruntime::replay
