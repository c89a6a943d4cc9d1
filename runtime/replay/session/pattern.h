// Licensed under the MIT License.

// All about one call that a graph depends on.

#pragma once

#include "core/framework/feeds_fetches_manager.h"
#include "jetson/replay/session/replayer.h"
#include "jetson/replay/session/roles.h"

namespace onnxruntime::replay {

struct Pattern {
  // One input or output.
  struct Port {
    const Tensor* tensor = nullptr;  // Null for an output that the caller has not bound.
    OrtDevice device;
    bool used_on_gpu = true;
    bool shared = false;  // Whether an output lies in the same memory as an input or another output.
    int64_t padded = 0;   // The length to which a mask is filled up.
  };

  std::string key, obstacle;
  std::vector<Port> ports;  // The inputs, and then the outputs.
  // For each port, where a graph could use it in place, or null.
  std::vector<const void*> addresses;
  int64_t room = 0;

  Pattern(const Call& call, const Roles& roles, const OrtDevice& gpu) {
    const FeedsFetchesInfo& info = call.manager.GetFeedsFetchesInfo();
    const size_t inputs = call.feeds.size();
    ports.resize(inputs + call.fetches.size());
    addresses.resize(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const OrtValue& value = i < inputs ? call.feeds[i] : call.fetches[i - inputs];
      Port& port = ports[i];
      if (i >= inputs && !value.IsAllocated()) {
        port.device = call.manager.GetFetchesDeviceCopyInfo()[i - inputs].target_device;
      } else if (HoldsNumbers(value)) {
        port.tensor = &value.Get<Tensor>();
        port.device = port.tensor->Location().device;
      } else {
        obstacle = "an input or output is no tensor of numbers";
      }
      if (port.device.Type() != OrtDevice::CPU && port.device != gpu) obstacle = "a tensor lies on another device";
    }
    if (!obstacle.empty()) return;
    FindShared(inputs);
    room = roles.Room(info.feeds_mlvalue_idxs, call.feeds);
    key.reserve(64 * ports.size());
    Add(inputs);
    for (size_t i = 0; i < ports.size(); ++i) {
      const int value = i < inputs ? info.feeds_mlvalue_idxs[i] : info.fetches_mlvalue_idxs[i - inputs];
      Add(value);
      Describe(i, i < inputs ? roles.Of(value) : Role::kOnGpu, roles);
    }
  }

  static bool HoldsNumbers(const OrtValue& value) {
    return value.IsAllocated() && value.IsTensor() && !value.Get<Tensor>().IsDataTypeString();
  }

 private:
  template <typename T>
  void Add(const T& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  void FindShared(size_t inputs) {
    std::vector<std::pair<uintptr_t, uintptr_t>> spans(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].tensor) continue;
      const auto start = reinterpret_cast<uintptr_t>(ports[i].tensor->DataRaw());
      spans[i] = {start, start + ports[i].tensor->SizeInBytes()};
      for (size_t j = 0; i >= inputs && j < i; ++j) {
        if (start < spans[j].second && spans[j].first < spans[i].second) ports[i].shared = ports[j].shared = true;
      }
    }
  }

  void Describe(size_t index, Role role, const Roles& roles) {
    // Enough for a shape, or a list of pads.
    constexpr size_t kMostBytesRead = 256;
    Port& port = ports[index];
    const bool on_gpu = port.device.Type() == OrtDevice::GPU;
    port.used_on_gpu = role == Role::kOnGpu || role == Role::kMask;
    Add(port.device.Type());
    Add(port.device.MemType());
    Add(port.tensor ? static_cast<int>(port.tensor->Shape().NumDimensions()) : -1);
    if (!port.tensor || role == Role::kUnused) return;

    const Tensor& tensor = *port.tensor;
    const auto sizes = tensor.Shape().GetDims();
    const size_t bytes = tensor.SizeInBytes();
    if (role == Role::kMask && sizes.size() == 2 && bytes > 0 && sizes[1] <= room && !port.shared) {
      port.padded = roles.Padded(sizes[1], room);
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) Add(port.padded && axis == 1 ? -port.padded : sizes[axis]);
    if (port.used_on_gpu) {
      if (on_gpu && bytes > 0 && !port.padded) addresses[index] = tensor.DataRaw();
      Add(port.shared ? addresses[index] : nullptr);
    } else if (on_gpu || bytes > kMostBytesRead) {
      obstacle = "the CPU reads an input that is large, or lies on the GPU";
    } else {
      const bool is_total = role == Role::kTotal && tensor.IsDataType<int32_t>() && bytes == sizeof(int32_t);
      const bool fits = is_total && *tensor.Data<int32_t>() > 0 && *tensor.Data<int32_t>() <= room;
      Add(fits);
      if (!fits) key.append(static_cast<const char*>(tensor.DataRaw()), bytes);
    }
  }
};

}  // namespace onnxruntime::replay
