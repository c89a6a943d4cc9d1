// Licensed under the MIT License.

// The run in which a graph is made. It is carried out ordinarily and as the new graph, and both must agree.

#pragma once

#include <chrono>
#include <cmath>

#include "jetson/replay/session/graph.h"

namespace onnxruntime::replay {

struct Stopwatch {
  double Seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

class Trial {
 public:
  Trial(const Setting& setting, const Call& call, const Pattern& pattern, StreamHandle stream)
      : setting_(setting), call_(call), pattern_(pattern), stream_(stream), bound_(call.fetches) {}

  // Gives the status of the caller's run. If `objection` is then empty, the graph has passed.
  Status Run(Graph& graph, const std::vector<const void*>& fixed) {
    objection = "the run failed";
    std::vector<std::string> states;
    ORT_RETURN_IF_ERROR(Download(true, states));
    {
      const Watching watching(setting_.gpu, rehearsal_.crossings);
      ORT_RETURN_IF_ERROR(RunTimed());
    }
    if (ordinary_seconds > kLongestSeconds) {
      objection = "a run takes too long to gain from a graph";
      return Status::OK();
    }
    // One short run's time would be too rough to judge the graph by.
    for (int run = 1; run < kTimedRuns && run * ordinary_seconds < kShortSeconds; ++run) {
      ORT_RETURN_IF_ERROR(Undo(states));
      ORT_RETURN_IF_ERROR(RunTimed());
    }
    ORT_RETURN_IF_ERROR(call_.streams.p_->CleanUp(true));

    Status status;
    try {
      status = Replay(graph, fixed, states);
    } catch (const std::exception& error) {
      status = Objection(error.what());
    }
    objection = status.IsOK() ? "" : status.ErrorMessage();
    if (status.IsOK()) return status;
    ORT_RETURN_IF_ERROR(Undo(states));
    return call_.run_ordinarily();
  }

  std::string objection;
  double ordinary_seconds = INFINITY;

 private:
  static constexpr int kTimedRuns = 4;
  static constexpr double kShortSeconds = 0.004, kLongestSeconds = 0.1;

  Status RunTimed() {
    const Stopwatch stopwatch;
    ORT_RETURN_IF_ERROR(call_.run_ordinarily());
    ORT_RETURN_IF_ERROR(setting_.gpu.Wait(stream_));
    ordinary_seconds = std::min(ordinary_seconds, stopwatch.Seconds());
    return Status::OK();
  }

  Status Undo(const std::vector<std::string>& states) const {
    ORT_RETURN_IF_ERROR(setting_.gpu.Wait(stream_));
    call_.fetches = bound_;
    return Restore(states);
  }

  Status Replay(Graph& graph, const std::vector<const void*>& fixed, const std::vector<std::string>& states) {
    ORT_RETURN_IF_ERROR(Download(false, rehearsal_.outputs));
    ORT_RETURN_IF_ERROR(Restore(states));
    ORT_RETURN_IF_ERROR(graph.Record(call_, pattern_, fixed, rehearsal_));
    // Or a graph that wrote nothing there would pass.
    for (size_t i = 0; i < bound_.size(); ++i) {
      if (!fixed[call_.feeds.size() + i] || IsState(i)) continue;
      ORT_RETURN_IF_ERROR(setting_.gpu.Fill(Output(i).MutableDataRaw(), 0xFF, Output(i).SizeInBytes(), stream_));
    }
    ORT_RETURN_IF_ERROR(graph.Start(call_, stream_));
    ORT_RETURN_IF_ERROR(graph.Finish(call_, stream_));
    std::string copy;
    for (size_t i = 0; i < bound_.size(); ++i) {
      const std::string& wanted = rehearsal_.outputs[i];
      if (wanted.empty()) continue;
      std::string_view found(static_cast<const char*>(Output(i).DataRaw()), wanted.size());
      if (Output(i).Location().device.Type() != OrtDevice::CPU) {
        copy.resize(found.size());
        ORT_RETURN_IF_ERROR(setting_.gpu.Copy(copy.data(), found.data(), found.size(), stream_));
        ORT_RETURN_IF_ERROR(setting_.gpu.Wait(stream_));
        found = copy;
      }
      if (found != wanted && !Near<float>(i, found, wanted) && !Near<double>(i, found, wanted) &&
          !Near<MLFloat16>(i, found, wanted) && !Near<BFloat16>(i, found, wanted)) {
        return Objection("a replay differs from an ordinary run");
      }
    }
    return Status::OK();
  }

  Tensor& Output(size_t index) const { return *call_.fetches[index].GetMutable<Tensor>(); }
  bool IsState(size_t index) const { return pattern_.ports[call_.feeds.size() + index].shared; }

  // Such a cache may be too large to copy, and a second run only writes the same rows again.
  bool IsAppendedTo(size_t index) const {
    const FeedsFetchesInfo& info = call_.manager.GetFeedsFetchesInfo();
    const Node* node = setting_.state.GetGraphViewer().GetProducerNode(info.output_names[index]);
    if (!IsState(index) || !node || !IsAttentionOverWholeCache(*node) || node->OutputDefs().size() < 3) return false;
    for (const size_t present : {1, 2}) {
      if (node->OutputDefs()[present]->Name() != info.output_names[index]) continue;
      for (size_t i = 0; i < call_.feeds.size(); ++i) {
        if (info.feed_names[i] != node->InputDefs()[present + 2]->Name()) continue;
        return call_.feeds[i].Get<Tensor>().DataRaw() == Output(index).DataRaw();
      }
    }
    return false;
  }

  Status Download(bool only_states, std::vector<std::string>& copies) const {
    copies.resize(bound_.size());
    ORT_RETURN_IF_ERROR(setting_.gpu.Wait(stream_));
    for (size_t i = 0; i < copies.size(); ++i) {
      if ((only_states && !IsState(i)) || !Pattern::HoldsNumbers(call_.fetches[i]) || IsAppendedTo(i)) continue;
      copies[i].resize(Output(i).SizeInBytes());
      ORT_RETURN_IF_ERROR(setting_.gpu.Copy(copies[i].data(), Output(i).DataRaw(), copies[i].size(), stream_));
    }
    return setting_.gpu.Wait(stream_);
  }

  Status Restore(const std::vector<std::string>& states) const {
    for (size_t i = 0; i < states.size(); ++i) {
      if (states[i].empty()) continue;
      ORT_RETURN_IF_ERROR(setting_.gpu.Copy(Output(i).MutableDataRaw(), states[i].data(), states[i].size(), stream_));
    }
    return setting_.gpu.Wait(stream_);
  }

  // The same kernels run both ways, but the order of their atomic additions can differ.
  template <typename T>
  bool Near(size_t index, std::string_view found, std::string_view wanted) const {
    if (!Output(index).IsDataType<T>()) return false;
    const auto at = [](std::string_view bytes, size_t offset) {
      T value;
      memcpy(static_cast<void*>(&value), bytes.data() + offset, sizeof(T));
      return static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(value);
    };
    double largest = 0, worst = 0;
    for (size_t offset = 0; offset < wanted.size(); offset += sizeof(T)) {
      const double a = at(found, offset), b = at(wanted, offset);
      if (std::isfinite(a) && std::isfinite(b)) {
        largest = std::max(largest, std::abs(b));
        worst = std::max(worst, std::abs(a - b));
      } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
        return false;
      }
    }
    return worst <= largest / 100;
  }

  const Setting& setting_;
  const Call& call_;
  const Pattern& pattern_;
  const StreamHandle stream_;
  const std::vector<OrtValue> bound_;
  Rehearsal rehearsal_;
};

}  // namespace onnxruntime::replay
