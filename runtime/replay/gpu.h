// Licensed under the MIT License.

// What a session needs from CUDA to replay. Only the provider's library can call CUDA, so it hands this over.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/common/status.h"
#include "core/framework/stream_handles.h"

namespace onnxruntime::replay {

// The copies between the host and the GPU in the middle of a run. In a model that can be replayed, they carry the
// same values in each run of one shape. So a recording takes its downloads from the ordinary run before it.
struct Crossings {
  std::vector<std::string> downloads;
  size_t next = 0;
  // Set while recording. It gives page-locked memory that lasts as long as the graph.
  std::function<void*(size_t)> keep;
};

// A stream that only ever records. It serves one thread at a time.
class Recorder {
 public:
  virtual ~Recorder() = default;
  virtual Stream& GetStream() = 0;
  // None of what `work` puts on the stream is carried out.
  virtual common::Status Record(const std::function<common::Status()>& work, std::shared_ptr<void>& graph) = 0;
  // What the kernels of its graphs have found wrong with their inputs.
  virtual common::Status TakeFault() = 0;
  // Frees what CUDA's libraries hold for its graphs, none of which may be launched again.
  virtual void Trim() = 0;
};

// These act on the thread's current device.
class Gpu {
 public:
  virtual bool IsIntegrated() const = 0;
  // Whether other threads may wait for the whole GPU while a recorder is at work.
  virtual bool RecordsUnseen() const = 0;
  // Whether the caller records this stream too, or has given it only a part of the GPU.
  virtual bool IsTheCallers(StreamHandle stream) const = 0;
  virtual std::unique_ptr<Recorder> NewRecorder(const OrtDevice& device) const = 0;
  // Null if there is no room. The host and the GPU both reach mapped memory at one address.
  virtual std::shared_ptr<char> Allocate(size_t bytes, bool mapped) const = 0;
  // For this thread, until it is called with null.
  virtual void Watch(Crossings* crossings) const = 0;

  virtual common::Status Launch(void* graph, StreamHandle stream) const = 0;
  virtual common::Status Copy(void* to, const void* from, size_t bytes, StreamHandle stream) const = 0;
  virtual common::Status Fill(void* to, int byte, size_t bytes, StreamHandle stream) const = 0;
  virtual common::Status Wait(StreamHandle stream) const = 0;

 protected:
  ~Gpu() = default;
};

}  // namespace onnxruntime::replay
