// Licensed under the MIT License.

// A graph repeats the GPU's part of one run. That is faithful if the CPU's part is the same in each run of one shape.
// So this follows the values that vary with the inputs' data, and objects if one of them reaches the CPU.

#pragma once

#include "core/framework/customregistry.h"
#include "core/framework/session_state.h"
#include "jetson/kernels/size_limit.h"

namespace onnxruntime::replay {

class Obstacles {
 public:
  using Names = InlinedHashSet<std::string_view>;

  explicit Obstacles(const std::vector<std::shared_ptr<CustomRegistry>>& custom) {
    for (const auto& registry : custom) {
      for (const auto& entry : registry->GetKernelRegistry()->GetKernelCreateMap()) custom_.insert(&entry.second);
    }
  }

  // The first one, or nothing. `varying` starts with the inputs on the GPU.
  std::string Find(const SessionState& state, Names& varying, bool under_cpu = false) const {
    const GraphViewer& graph = state.GetGraphViewer();
    for (NodeIndex index : graph.GetNodesInTopologicalOrder()) {
      const Node& node = *graph.GetNode(index);
      if (std::string own = OfOperator(state, node, under_cpu); !own.empty()) return node.OpType() + own;
      if (size_limit::IsOneOf(node, {"Shape", "Size"})) continue;

      const KernelDef& kernel = state.GetKernel(index)->KernelDef();
      const bool on_cpu = node.GetExecutionProviderType() == kCpuExecutionProvider;
      bool varies = false, reaches_cpu = false;
      for (size_t i = 0; i < node.InputDefs().size(); ++i) {
        if (!varying.count(node.InputDefs()[i]->Name())) continue;
        varies = true;
        reaches_cpu |= on_cpu || kernel.IsInputOnCpu(i);
      }
      for (const auto& entry : node.GetAttributeNameToSubgraphMap()) {
        const SessionState& branch = *state.GetSubgraphSessionState(index, entry.first);
        Names inside = varying;
        if (std::string found = Find(branch, inside, on_cpu); !found.empty()) return found;
        for (const NodeArg* output : branch.GetGraphViewer().GetOutputs()) varies |= inside.count(output->Name()) > 0;
      }
      for (size_t i = 0; varies && i < node.OutputDefs().size(); ++i) {
        if (!node.OutputDefs()[i]->Exists()) continue;
        varying.insert(node.OutputDefs()[i]->Name());
        reaches_cpu |= on_cpu || kernel.IsOutputOnCpu(i);
      }
      if (!reaches_cpu) continue;
      const bool is_copy = node.OpType() == "MemcpyToHost" && node.GetOutputEdgesCount() > 0;
      return (is_copy ? node.OutputNodesBegin()->OpType() : node.OpType()) +
             " needs values on the CPU that depend on the data";
    }
    return {};
  }

 private:
  std::string OfOperator(const SessionState& state, const Node& node, bool under_cpu) const {
    using size_limit::IsOneOf;
    const std::string &type = node.OpType(), &provider = node.GetExecutionProviderType();
    const bool on_cuda = provider == kCudaExecutionProvider;
    if (!on_cuda && provider != kCpuExecutionProvider) return " runs on " + provider;
    if (custom_.count(&state.GetNodeKernelCreateInfo(node.Index()))) return " is a custom operator";
    if (node.ContainsSubgraph() && type != "If") return " chooses on the CPU what to run next";
    if (on_cuda && under_cpu) return " is in a branch of a node on the CPU";
    // Dropout's third input can switch training on.
    const bool drops = type == "Dropout" ? node.InputDefs().size() > 2 : type.find("Dropout") != std::string::npos;
    if (drops || type.rfind("Random", 0) == 0 || IsOneOf(node, {"Bernoulli", "Multinomial"})) {
      return " draws random numbers";
    }
    if (on_cuda && IsOneOf(node, {"Compress", "DynamicTimeWarping", "NonMaxSuppression", "NonZero", "RemovePadding"})) {
      return " has an output whose size depends on the data";
    }
    if (on_cuda && IsOneOf(node, {"DecoderAttention", "GemmFloat8", "Inverse", "LongformerAttention",
                                  "QOrderedLongformerAttention", "SparseAttention"})) {
      return " waits for the GPU in the middle of its work";
    }
    return {};
  }

  InlinedHashSet<const KernelCreateInfo*> custom_;
};

}  // namespace onnxruntime::replay
