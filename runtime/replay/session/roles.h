// Licensed under the MIT License.

// What each of a model's inputs is to a graph.
//
// A decoder's length grows with each step, but GroupQueryAttention reads it on the GPU. The total that it gets on
// the CPU only matters once that outgrows the cache. So until then such a total is left out of a run's pattern, and
// a mask that is only summed and measured is filled up with zeros. Phi-3 also compares the length with a
// limit, to choose its rotary angles, so the zeros stop at that limit until the text has passed it.

#pragma once

#include <set>

#include "core/framework/session_state.h"
#include "jetson/kernels/size_limit.h"

namespace onnxruntime::replay {

enum class Role { kUnused, kOnGpu, kReadByCpu, kTotal, kMask };

inline bool IsAttentionOverWholeCache(const Node& node) {
  const auto slides = node.GetAttributes().find("sliding_window_cache");
  return node.OpType() == "GroupQueryAttention" && node.Domain() == kMSDomain &&
         (slides == node.GetAttributes().end() || slides->second.i() == 0);
}

class Roles {
 public:
  explicit Roles(const SessionState& state) : state_(state) {
    const GraphViewer& graph = state.GetGraphViewer();
    for (const Node& node : graph.Nodes()) {
      for (size_t i = 0; i < node.InputDefs().size(); ++i) uses_.insert({node.InputDefs()[i], {&node, i}});
      for (const NodeArg* value : node.ImplicitInputDefs()) uses_.insert({value, {nullptr, 0}});
      if (IsAttentionOverWholeCache(node) && node.InputDefs().size() > kTotal) {
        caches_.insert(IndexOf(node.InputDefs()[kPastKey]));
      }
    }
    for (const NodeArg* output : graph.GetOutputs()) uses_.insert({output, {nullptr, 0}});
    for (const NodeArg* input : graph.GetInputsIncludingInitializers()) roles_[IndexOf(input)] = Judge(input);
    uses_ = {};
  }

  Role Of(int value) const { return roles_.count(value) ? roles_.at(value) : Role::kUnused; }
  Role Of(const NodeArg* input) const { return Of(IndexOf(input)); }

  // The tokens that fit into each cache, which is 0 unless all are among the inputs.
  int64_t Room(gsl::span<const int> values, gsl::span<const OrtValue> feeds) const {
    int64_t room = INT32_MAX;
    size_t found = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!caches_.count(values[i]) || feeds[i].Get<Tensor>().Shape().NumDimensions() != 4) continue;
      room = std::min(room, feeds[i].Get<Tensor>().Shape()[2]);
      ++found;
    }
    return found > 0 && found == caches_.size() ? room : 0;
  }

  // The length to which a mask is filled up.
  int64_t Padded(int64_t length, int64_t room) const {
    const auto limit = limits_.lower_bound(length);
    return limit == limits_.end() ? room : std::min(room, *limit);
  }

 private:
  static constexpr size_t kPastKey = 3, kTotal = 6, kPositions = 9;

  int IndexOf(const NodeArg* value) const {
    int index = -1;
    return state_.GetOrtValueNameIdxMap().GetIdx(value->Name(), index).IsOK() ? index : -1;
  }

  Role Judge(const NodeArg* input) {
    InlinedVector<SessionState::NodeInfo> readers;
    if (!state_.GetInputNodeInfo(input->Name(), readers).IsOK() || !readers.front().p_node) return Role::kUnused;
    if (readers.front().device->Type() == OrtDevice::GPU) return IsMask(input) ? Role::kMask : Role::kOnGpu;
    return EachUse(input, TakesTotal) ? Role::kTotal : Role::kReadByCpu;
  }

  template <typename Test>
  bool EachUse(const NodeArg* value, Test test) const {
    const auto [first, last] = uses_.equal_range(value);
    return std::all_of(first, last,
                       [&](auto& use) { return use.second.first && test(*use.second.first, use.second.second); });
  }

  // With positions, the total also says whether this is the first prompt.
  static bool TakesTotal(const Node& node, size_t input) {
    const auto& inputs = node.InputDefs();
    return node.OpType() == "GroupQueryAttention" && node.Domain() == kMSDomain && input == kTotal &&
           (inputs.size() <= kPositions || !inputs[kPositions]->Exists());
  }

  // The value of a node's second input, if that is one constant on the CPU.
  std::optional<int64_t> Operand(const Node& node) const {
    const auto& constants = state_.GetConstantInitializedTensors();
    const auto found = node.InputDefs().size() == 2 ? constants.find(IndexOf(node.InputDefs()[1])) : constants.end();
    if (found == constants.end()) return std::nullopt;
    const Tensor& tensor = found->second.Get<Tensor>();
    const bool is_one = tensor.IsDataType<int64_t>() && tensor.Shape().Size() == 1;
    if (!is_one || tensor.Location().device.Type() != OrtDevice::CPU) return std::nullopt;
    return *tensor.Data<int64_t>();
  }

  bool IsOnlyTotal(const NodeArg* value, bool is_cast = false) {
    return EachUse(value, [&](const Node& node, size_t input) {
      if (input != 0) return TakesTotal(node, input);
      if (node.OpType() == "Greater" && !is_cast && Operand(node)) {
        limits_.insert(*Operand(node));
        return true;
      }
      return size_limit::IsOneOf(node, {"Cast", "Gather", "Slice", "Squeeze", "Unsqueeze"}) &&
             IsOnlyTotal(node.OutputDefs()[0], is_cast || node.OpType() == "Cast");
    });
  }

  bool IsMask(const NodeArg* value) {
    return EachUse(value, [&](const Node& node, size_t) {
      if (node.OpType() == "Shape") return IsOnlyTotal(node.OutputDefs()[0]);
      if (node.OpType() == "Cast") return IsMask(node.OutputDefs()[0]);
      return node.OpType() == "ReduceSum" && (Operand(node) == 1 || Operand(node) == -1);
    });
  }

  const SessionState& state_;
  std::unordered_multimap<const NodeArg*, std::pair<const Node*, size_t>> uses_;
  InlinedHashMap<int, Role> roles_;
  InlinedHashSet<int> caches_;
  std::set<int64_t> limits_;
};

}  // namespace onnxruntime::replay
