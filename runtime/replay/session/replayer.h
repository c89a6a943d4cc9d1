// Licensed under the MIT License.

// Notices when a session's inputs come again in the same shapes, and from then on runs them as a CUDA graph.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/framework/ort_value.h"
#include "core/framework/run_options.h"

namespace onnxruntime {
class CustomRegistry;
class FeedsFetchesManager;
class SessionState;
struct DeviceStreamCollectionHolder;

namespace replay {

struct Call {
  const RunOptions& options;
  const FeedsFetchesManager& manager;
  gsl::span<const OrtValue> feeds;
  std::vector<OrtValue>& fetches;
  DeviceStreamCollectionHolder& streams;
  std::function<common::Status()> run_ordinarily;
};

struct Report {
  size_t replayed = 0, ordinary = 0;
  std::string obstacle;  // Why the model, or the last shape that was tried, has no graph.
};

class Replayer {
 public:
  // For a session that is ready to run, on any provider.
  static std::shared_ptr<Replayer> For(const SessionState& state,
                                       const std::vector<std::shared_ptr<CustomRegistry>>& custom);
  virtual ~Replayer() = default;
  virtual common::Status Run(const Call& call) = 0;
  virtual Report GetReport() const = 0;
};

}  // namespace replay
}  // namespace onnxruntime
