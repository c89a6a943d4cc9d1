// Licensed under the MIT License.

#include "core/providers/cuda/cuda_common.h"
#include "core/providers/cuda/cuda_stream_handle.h"
#include "jetson/kernels/cuda/faults.h"
#include "jetson/kernels/cuda/waiting.h"
#include "jetson/replay/cuda/green_stream.h"
#include "jetson/replay/cuda/hooks.h"
#include "jetson/replay/gpu.h"

namespace onnxruntime::replay {
namespace {

thread_local Crossings* watched = nullptr;
thread_local cudaStream_t recording = nullptr;  // The last one that this thread began.

// ORT's own check would log an error and wait for the whole GPU, though the run goes on without a graph.
Status Quietly(cudaError_t error) {
  if (error == cudaSuccess) return Status::OK();
  cudaGetLastError();
  return ORT_MAKE_STATUS(ONNXRUNTIME, FAIL, "CUDA failure ", static_cast<int>(error), ": ", cudaGetErrorString(error));
}

cudaStream_t AsCuda(StreamHandle stream) { return static_cast<cudaStream_t>(stream); }

int CurrentDevice() {
  int device = 0;
  cudaGetDevice(&device);
  return device;
}

void* GreenContext() {
  static std::mutex mutex;
  static std::map<int, void*> contexts;
  const std::lock_guard<std::mutex> lock(mutex);
  const auto [place, is_new] = contexts.emplace(CurrentDevice(), nullptr);
  if (is_new) place->second = green::NewContext(place->first);
  return place->second;
}

bool IsKnownToCuda(const void* address) {
  cudaPointerAttributes attributes{};
  return Quietly(cudaPointerGetAttributes(&attributes, address)).IsOK() &&
         attributes.type != cudaMemoryTypeUnregistered;
}

// The host's ordinary memory may be a kernel's local variable, which is gone by the time of a replay.
Status CheckNodes(cudaGraph_t graph) {
  size_t count = 0;
  ORT_RETURN_IF_ERROR(Quietly(cudaGraphGetNodes(graph, nullptr, &count)));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) ORT_RETURN_IF_ERROR(Quietly(cudaGraphGetNodes(graph, nodes.data(), &count)));
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    ORT_RETURN_IF_ERROR(Quietly(cudaGraphNodeGetType(node, &type)));
    bool needs_host = type == cudaGraphNodeTypeHost;
    if (type == cudaGraphNodeTypeMemcpy) {
      cudaMemcpy3DParms copy{};
      ORT_RETURN_IF_ERROR(Quietly(cudaGraphMemcpyNodeGetParams(node, &copy)));
      needs_host = !IsKnownToCuda(copy.srcPtr.ptr) || !IsKnownToCuda(copy.dstPtr.ptr);
    }
    if (needs_host) return Status(common::ONNXRUNTIME, common::FAIL, "a kernel needs the CPU during the run");
  }
  return Status::OK();
}

class CudaRecorder final : public Recorder {
 public:
  CudaRecorder(cudaStream_t stream, const OrtDevice& device)
      : device_(device), stream_(stream, device_, nullptr, false, false, nullptr, nullptr, {}) {
    stream_.only_records_ = true;
  }

  Stream& GetStream() override { return stream_; }

  Status Record(const std::function<Status()>& work, std::shared_ptr<void>& executable) override {
    const cudaStream_t stream = recording = AsCuda(stream_.GetHandle());
    // This mode lets a library allocate, and restricts no other thread.
    ORT_RETURN_IF_ERROR(Quietly(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed)));
    Status status;
    try {
      cuda::faults::WithNote(note_, [&] { status = work(); });
    } catch (const std::exception& error) {
      status = Status(common::ONNXRUNTIME, common::FAIL, error.what());
    }
    cudaGraph_t graph = nullptr;
    const Status ended = Quietly(cudaStreamEndCapture(stream, &graph));
    const auto destroy = gsl::finally([&] { graph ? cudaGraphDestroy(graph) : cudaSuccess; });
    ORT_RETURN_IF_ERROR(status);
    ORT_RETURN_IF_ERROR(ended);
    ORT_RETURN_IF_ERROR(CheckNodes(graph));
    cudaGraphExec_t made = nullptr;
    ORT_RETURN_IF_ERROR(Quietly(cudaGraphInstantiateWithFlags(&made, graph, 0)));
    executable.reset(made, cudaGraphExecDestroy);
    return Status::OK();
  }

  Status TakeFault() override { return cuda::faults::Take(note_); }

  void Trim() override {
    stream_.cublas_handle_.Close();
    stream_.cudnn_handle_.Close();
    ORT_IGNORE_RETURN_VALUE(Quietly(cudaDeviceGraphMemTrim(device_.Id())));
  }

 private:
  const OrtDevice device_;
  CudaStream stream_;
  cuda::faults::Fault* const note_ = cuda::faults::NewNote();
};

class CudaGpu final : public Gpu {
 public:
  bool IsIntegrated() const override {
    int integrated = 0;
    cudaDeviceGetAttribute(&integrated, cudaDevAttrIntegrated, CurrentDevice());
    return integrated != 0;
  }

  bool RecordsUnseen() const override { return GreenContext() != nullptr; }

  bool IsTheCallers(StreamHandle stream) const override {
    return cuda::IsRecording(AsCuda(stream)) || green::Owns(AsCuda(stream));
  }

  std::unique_ptr<Recorder> NewRecorder(const OrtDevice& device) const override {
    cudaStream_t stream = green::NewStream(GreenContext());
    if (!RecordsUnseen()) ORT_IGNORE_RETURN_VALUE(Quietly(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
    return stream ? std::make_unique<CudaRecorder>(stream, device) : nullptr;
  }

  std::shared_ptr<char> Allocate(size_t bytes, bool mapped) const override {
    void* memory = nullptr;
    if (!Quietly(mapped ? cudaHostAlloc(&memory, bytes, cudaHostAllocMapped) : cudaMalloc(&memory, bytes)).IsOK()) {
      return nullptr;
    }
    return {static_cast<char*>(memory), mapped ? cudaFreeHost : cudaFree};
  }

  void Watch(Crossings* crossings) const override { watched = crossings; }

  Status Launch(void* graph, StreamHandle stream) const override {
    return Quietly(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), AsCuda(stream)));
  }

  Status Copy(void* to, const void* from, size_t bytes, StreamHandle stream) const override {
    return bytes == 0 ? Status::OK() : Quietly(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, AsCuda(stream)));
  }

  Status Fill(void* to, int byte, size_t bytes, StreamHandle stream) const override {
    return Quietly(cudaMemsetAsync(to, byte, bytes, AsCuda(stream)));
  }

  Status Wait(StreamHandle stream) const override { return Quietly(cuda::WaitFor(AsCuda(stream))); }
};

}  // namespace

const void* GpuHandle() {
  static const CudaGpu gpu;
  return static_cast<const Gpu*>(&gpu);
}

bool TakeOverCopy(void* to, bool to_gpu, const void* from, bool from_gpu, size_t bytes, cudaStream_t stream) {
  // More than any arithmetic on shapes needs. The run's outputs pass here too.
  constexpr size_t kLargestDownload = 64 << 10;
  if (watched == nullptr) return false;
  if (bytes == 0) return true;
  Crossings& crossings = *watched;
  if (!crossings.keep) {
    if (to_gpu || !from_gpu) return false;
    std::string& values = crossings.downloads.emplace_back(bytes <= kLargestDownload ? bytes : 0, '\0');
    CUDA_CALL_THROW(cudaMemcpyAsync(values.data(), from, values.size(), cudaMemcpyDeviceToHost, stream));
    CUDA_CALL_THROW(cudaStreamSynchronize(stream));
    return false;
  }
  if (to_gpu) {
    const void* lasting = from_gpu ? from : memcpy(crossings.keep(bytes), from, bytes);
    if (lasting != to) ORT_THROW_IF_ERROR(Quietly(cudaMemcpyAsync(to, lasting, bytes, cudaMemcpyDefault, recording)));
  } else if (from_gpu) {
    ORT_ENFORCE(crossings.next < crossings.downloads.size() && crossings.downloads[crossings.next].size() == bytes,
                "the CPU needs values from the GPU during the run");
    memcpy(to, crossings.downloads[crossings.next++].data(), bytes);
  } else {
    memcpy(to, from, bytes);
  }
  return true;
}

}  // namespace onnxruntime::replay
