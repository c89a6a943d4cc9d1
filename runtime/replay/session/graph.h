// Licensed under the MIT License.

// One pattern's CUDA graph in one lane, and the way of the inputs and outputs to and from its fixed addresses.

#pragma once

#include "core/framework/utils.h"
#include "jetson/memory/session/sharing.h"
#include "jetson/replay/layout.h"
#include "jetson/replay/session/lanes.h"
#include "jetson/replay/session/pattern.h"

namespace onnxruntime::replay {

inline Status Objection(const std::string& why) { return Status(common::ONNXRUNTIME, common::FAIL, why); }

// What all graphs of a session have in common.
struct Setting {
  const SessionState& state;
  const Gpu& gpu;
  OrtDevice device;
  bool maps;  // Whether the GPU reads and writes the host's tensors in mapped memory.
};

// What an ordinary run gave, just before the recording.
struct Rehearsal {
  Crossings crossings;
  std::vector<std::string> outputs;
};

struct Watching {
  Watching(const Gpu& watcher, Crossings& crossings) : gpu(watcher) { gpu.Watch(&crossings); }
  ~Watching() { gpu.Watch(nullptr); }
  const Gpu& gpu;
};

class Graph {
 public:
  // The caller holds the lane's mutex for each method.
  Graph(const Setting& setting, Lane& lane) : setting_(setting), lane_(lane) {}
  ~Graph() { Forget(); }
  ORT_DISALLOW_COPY_ASSIGNMENT_AND_MOVE(Graph);

  bool IsStale() const { return generation_ != lane_.generation; }

  // Whether it moves one of the caller's tensors within the GPU, which an ordinary run never does.
  bool CopiesOnGpu() const {
    return std::any_of(slots_.begin(), slots_.end(),
                       [&](const Slot& slot) { return slot.staged && slot.device == setting_.device; });
  }

  // The call's outputs are those of an ordinary run. `fixed` has the addresses that may be used in place.
  Status Record(const Call& call, const Pattern& pattern, const std::vector<const void*>& fixed, Rehearsal& rehearsal) {
    if (!lane_.recorder) lane_.recorder = setting_.gpu.NewRecorder(setting_.device);
    if (!lane_.recorder) return Objection("CUDA made no stream to record on");
    if (!lane_.owner) lane_.owner = &setting_;
    ORT_RETURN_IF_ERROR(MakeSlots(call, pattern, fixed, rehearsal));
    size_t needed = 0;
    Status status = RecordInBlock(call, rehearsal.crossings, needed);
    if (needed > lane_.on_gpu.size) {
      memory::TrimScratch(setting_.state);
      ORT_RETURN_IF_ERROR(Grow(lane_.on_gpu, needed));
      status = RecordInBlock(call, rehearsal.crossings, needed);
    }
    generation_ = lane_.generation;
    return status;
  }

  // If this fails, none of the caller's memory has changed.
  Status Start(const Call& call, StreamHandle stream) const {
    for (size_t i = 0; i < call.feeds.size(); ++i) {
      if (slots_[i].staged) ORT_RETURN_IF_ERROR(Send(call.feeds[i].Get<Tensor>(), slots_[i], stream));
    }
    return setting_.gpu.Launch(executable_.get(), stream);
  }

  Status Finish(const Call& call, StreamHandle stream) const {
    const Slot* const slots = slots_.data() + call.feeds.size();
    for (size_t i = 0; i < call.fetches.size(); ++i) {
      if (call.fetches[i].IsAllocated()) continue;
      Tensor::InitOrtValue(slots[i].type, slots[i].shape, setting_.state.GetAllocator(slots[i].device),
                           call.fetches[i]);
    }
    // A copy to the host's ordinary memory would spin until the graph has finished, so those come after a wait.
    for (const bool to_host : {false, true}) {
      for (size_t i = 0; i < call.fetches.size(); ++i) {
        const Slot& slot = slots[i];
        if ((slot.device.Type() == OrtDevice::CPU) != to_host || !(slot.staged || slot.constant)) continue;
        void* const to = call.fetches[i].GetMutable<Tensor>()->MutableDataRaw();
        ORT_RETURN_IF_ERROR(Move(slot, to, slot.constant ? slot.constant->data() : slot.data, slot.bytes, stream));
      }
      ORT_RETURN_IF_ERROR(setting_.gpu.Wait(stream));
    }
    return lane_.recorder->TakeFault();
  }

 private:
  // One input or output. One that is neither staged nor constant is the caller's own tensor.
  struct Slot {
    MLDataType type = nullptr;
    TensorShape shape;
    size_t bytes = 0;
    OrtDevice device;  // Of the caller's tensor.
    bool staged = false, mapped = false;
    char* data = nullptr;
    std::optional<std::string> constant;  // An output that the CPU computes from shapes, or an empty one.
  };

  Status Grow(Lane::Block& block, size_t bytes) {
    AllocatorStats stats;
    setting_.state.GetAllocator(setting_.device)->GetStats(&stats);
    const bool over = stats.bytes_limit > 0 && stats.total_allocated_bytes + int64_t(bytes) > stats.bytes_limit;
    if (over && bytes > block.size) return Objection("the graph's memory would exceed gpu_mem_limit");
    return lane_.Grow(setting_.gpu, block, bytes, &setting_) ? Status::OK() : Objection("the GPU's memory is full");
  }

  Status MakeSlots(const Call& call, const Pattern& pattern, const std::vector<const void*>& fixed,
                   const Rehearsal& rehearsal) {
    const size_t inputs = call.feeds.size();
    size_t mapped_bytes = 0;
    for (size_t i = 0; i < pattern.ports.size(); ++i) {
      const Pattern::Port& port = pattern.ports[i];
      const OrtValue& value = i < inputs ? call.feeds[i] : call.fetches[i - inputs];
      if (!Pattern::HoldsNumbers(value)) return Objection("an output is no tensor of numbers");
      const Tensor& tensor = value.Get<Tensor>();
      Slot& slot = slots_.emplace_back();
      slot.type = tensor.DataType();
      slot.shape = port.padded ? TensorShape{tensor.Shape()[0], port.padded} : tensor.Shape();
      slot.bytes = Tensor::CalculateTensorStorageSize(slot.type, slot.shape);
      slot.device = port.device;
      const auto& outputs = call.manager.GetFeedsFetchesInfo().output_names;
      if (i >= inputs && (slot.bytes == 0 ||
                          utils::FindDeviceForValue(setting_.state, outputs[i - inputs]).Type() == OrtDevice::CPU)) {
        slot.constant = rehearsal.outputs[i - inputs];
        continue;
      }
      slot.staged = port.used_on_gpu && slot.bytes > 0 && fixed[i] == nullptr;
      slot.mapped = slot.staged && setting_.maps && port.device == OrtDevice();
      if (slot.mapped) mapped_bytes += Layout::Aligned(slot.bytes);
    }
    return Grow(lane_.mapped, mapped_bytes);
  }

  Status RecordInBlock(const Call& call, Crossings& crossings, size_t& needed) {
    Forget();
    const AllocatorPtr pinned = PinnedAllocator();
    crossings.next = 0;
    crossings.keep = [pinned](size_t bytes) { return pinned->Alloc(bytes); };
    const auto work = [&] {
      Layout layout(lane_.on_gpu.memory.get(), lane_.on_gpu.size, pinned_);
      const Watching watching(setting_.gpu, crossings);
      ORT_RETURN_IF_ERROR(Execute(call));
      if (!layout.IsEmpty()) return Objection("a kernel keeps memory from one run to the next");
      needed = layout.Peak();
      return needed <= lane_.on_gpu.size ? Status::OK() : Objection("a run's memory differs from one time to the next");
    };
    return lane_.recorder->Record(work, executable_);
  }

  // Goes through the session's plan, on the recorder's stream.
  Status Execute(const Call& call) {
    const SessionState& state = setting_.state;
    const AllocatorPtr allocator = state.GetAllocator(setting_.device);
    const size_t inputs = call.feeds.size();
    std::vector<OrtValue> feeds(call.feeds.begin(), call.feeds.end()), fetches = call.fetches;
    char* mapped = lane_.mapped.memory.get();
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      OrtValue& value = i < inputs ? feeds[i] : fetches[i - inputs];
      if (slot.mapped) {
        Tensor::InitOrtValue(slot.type, slot.shape, mapped, allocator->Info(), value);
        mapped += Layout::Aligned(slot.bytes);
      } else if (slot.staged) {
        Tensor::InitOrtValue(slot.type, slot.shape, allocator, value);
      }
      if (slot.constant) value = OrtValue();
      slot.data = slot.constant ? nullptr : static_cast<char*>(const_cast<void*>(value.Get<Tensor>().DataRaw()));
    }

    DeviceStreamCollection& streams = *call.streams.p_;
    std::vector<Stream*> own;
    for (size_t i = 0; i < streams.NumStreams(); ++i) {
      if (own.emplace_back(streams.GetStream(i))) streams.SetDeviceStream(i, &lane_.recorder->GetStream());
    }
    const auto restore = gsl::finally([&] {
      for (size_t i = 0; i < own.size(); ++i) streams.SetDeviceStream(i, own[i]);
    });
    logging::Logger quiet = state.Logger();
    quiet.SetSeverity(logging::Severity::kFATAL);
    FeedsFetchesManager manager{FeedsFetchesInfo(call.manager.GetFeedsFetchesInfo())};
    ORT_RETURN_IF_ERROR(utils::ExecuteGraph(state, manager, feeds, fetches, ORT_SEQUENTIAL, call.options.terminate,
                                            quiet, call.streams));
    for (size_t i = 0; i < fetches.size(); ++i) {
      const Slot& slot = slots_[inputs + i];
      if (!slot.constant && fetches[i].Get<Tensor>().DataRaw() != slot.data) return Objection("an output is a copy");
    }
    return Status::OK();
  }

  Status Move(const Slot& slot, void* to, const void* from, size_t bytes, StreamHandle stream) const {
    if (!slot.mapped) return setting_.gpu.Copy(to, from, bytes, stream);
    memcpy(to, from, bytes);
    return Status::OK();
  }

  Status Send(const Tensor& tensor, const Slot& slot, StreamHandle stream) const {
    const size_t bytes = tensor.SizeInBytes(), rows = bytes == slot.bytes ? 1 : slot.shape[0];
    if (bytes < slot.bytes && slot.mapped) memset(slot.data, 0, slot.bytes);
    if (bytes < slot.bytes && !slot.mapped) ORT_RETURN_IF_ERROR(setting_.gpu.Fill(slot.data, 0, slot.bytes, stream));
    for (size_t row = 0; row < rows; ++row) {
      const char* from = static_cast<const char*>(tensor.DataRaw()) + row * (bytes / rows);
      ORT_RETURN_IF_ERROR(Move(slot, slot.data + row * (slot.bytes / rows), from, bytes / rows, stream));
    }
    return Status::OK();
  }

  AllocatorPtr PinnedAllocator() const {
    return setting_.state.GetAllocator(OrtDevice(OrtDevice::CPU, OrtDevice::MemType::CUDA_PINNED, 0));
  }

  void Forget() {
    executable_.reset();
    for (void* table : std::exchange(pinned_, {})) PinnedAllocator()->Free(table);
  }

  const Setting& setting_;
  Lane& lane_;
  size_t generation_ = 0;
  std::vector<Slot> slots_;  // The inputs, and then the outputs.
  std::vector<void*> pinned_;
  std::shared_ptr<void> executable_;
};

}  // namespace onnxruntime::replay
