// Licensed under the MIT License.

// On a Jetson the host and the GPU have one memory. So the weights move over piece by piece, and the host gives up
// each piece before the next. They stay in the arena, which can then reuse the room of any that a kernel repacks.

#pragma once

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "core/framework/bfc_arena.h"
#include "core/framework/tensor_allocator.h"
#include "core/framework/tensorprotoutils.h"

namespace onnxruntime::memory {

class RoomForWeights {
 public:
  RoomForWeights(const InlinedHashMap<int, const ONNX_NAMESPACE::TensorProto*>& weights,
                 const InlinedHashSet<int>& supplied, ITensorAllocator& planner, bool from_arena,
                 const std::filesystem::path& model)
      : ordered_(weights.begin(), weights.end()) {
    if (!from_arena) return;
    std::map<int, size_t> sizes;
    size_t total = 0;
    for (const auto& [id, tensor] : ordered_) {
      std::optional<MemBuffer> buffer;
      AllocatorPtr allocator;
      if (supplied.count(id) == 0 && planner.GetPreallocatedBuffer(id, tensor->name(), buffer, allocator).IsOK() &&
          allocator != nullptr && allocator->Info().device.Type() == OrtDevice::GPU &&
          allocator->Info().alloc_type == OrtArenaAllocator &&
          utils::GetSizeInBytesFromTensorProto<kAllocAlignment>(*tensor, &sizes[id]).IsOK()) {
        arena_ = static_cast<BFCArena*>(allocator.get());
        total += sizes[id];
        for (const auto& entry : tensor->external_data()) {
          if (entry.key() == "location" && entry.value() != utils::kTensorProtoMemoryAddressTag) {
            files_.insert(model.parent_path() / entry.value());
          }
        }
      }
    }
    // The smallest come first, because the arena hands out the whole of a free piece that is less than twice the
    // request.
    std::stable_sort(ordered_.begin(), ordered_.end(), [&](auto a, auto b) { return sizes[a.first] < sizes[b.first]; });
    if (total < kWorthARegion) return;
    size_t* piece = nullptr;
    for (const auto& [id, tensor] : ordered_) {
      if (piece == nullptr || *piece + sizes[id] > std::max(kLeastPiece, total / 20)) piece = &pieces_[id];
      *piece += sizes[id];
    }
  }

  ~RoomForWeights() { GiveBack(); }

  const auto& InOrder() const { return ordered_; }

  void Before(int id) {
    const auto piece = pieces_.find(id);
    if (piece == pieces_.end()) return;
    GiveBack();
    arena_->MakeRoom(piece->second);
  }

 private:
  static constexpr size_t kWorthARegion = 2 << 20, kLeastPiece = 32 << 20;

  void GiveBack() const {
    if (pieces_.size() > 1) malloc_trim(0);
    // Linux keeps the pages that are still mapped, which are those of the CPU's weights.
    for (const std::filesystem::path& path : files_) {
      const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
      if (file < 0) continue;
      posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
      close(file);
    }
  }

  std::vector<std::pair<int, const ONNX_NAMESPACE::TensorProto*>> ordered_;
  std::map<int, size_t> pieces_;  // Each one's size, by its first weight.
  std::set<std::filesystem::path> files_;
  BFCArena* arena_ = nullptr;
};

}  // namespace onnxruntime::memory
