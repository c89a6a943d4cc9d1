// Licensed under the MIT License.

// Matrix products, their quantised forms, and the recurrent operators.

#include <algorithm>
#include <cctype>
#include <sstream>

#include "jetson/checks/cpu/operands.h"
#include "jetson/kernels/packed/mixture.h"

namespace onnxruntime::checks {
namespace {

int64_t Blocks(int64_t count, int64_t block) { return (count + block - 1) / block; }

// The kernels compare the inner sizes at every other rank.
template <int kB>
void Product(const Operands& o) {
  if (o.Rank(0) == 1 && o.Rank(kB) == 1) o.NeedSize(kB, o.Size(0));
}

template <int kBias>
void ProductAndBias(const Operands& o) {
  Product<1>(o);
  o.NeedSize(kBias, o.Rank(1) == 1 ? 1 : o.Dim(1, -1));
}

bool HoldsBytes(const Operands& o, int input) {
  return o.Has(input) &&
         o.node().InputDefs()[input]->TypeAsProto()->tensor_type().elem_type() == ONNX_NAMESPACE::TensorProto::UINT8;
}

int64_t Bits(const Operands& o, const std::string& name, int64_t otherwise = 4) {
  const int64_t bits = o.Int(name, otherwise);
  o.Need(bits == 2 || bits == 4 || bits == 8, "attribute ", name, " holds ", bits, ", but must be 2, 4 or 8");
  return bits;
}

int64_t BlockSize(const Operands& o) {
  const int64_t size = o.Int("block_size", 128);
  o.Need(size >= 16 && size <= kMost && (size & (size - 1)) == 0, "attribute block_size holds ", size,
         ", but must be a power of 2, from 16 up");
  return size;
}

void MatMulNBits(const Operands& o) {
  for (const char* name : {"K", "N"}) o.NeedInts(name, 1, kMost);
  o.NeedInts("weight_prepacked", 0, 2);
  const int64_t k = o.Int("K", 1), n = o.Int("N", 1), bits = Bits(o, "bits"), block = BlockSize(o);
  const int64_t blocks = Blocks(k, block);
  o.Need(o.Int("weight_prepacked", 0) == 0 || (k % std::max<int64_t>(block, 64) == 0 && n % (16 / bits) == 0),
         "prepacked weights cannot have K=", k, " and N=", n);
  o.NeedRank(0, 1);
  o.NeedOf(0, o.Dim(0, -1) == kAny || o.Dim(0, -1) == k, "its last axis must have size ", k);
  o.NeedSize(1, Times(n * blocks, block * bits / 8));
  o.NeedSize(2, n * blocks);
  const auto& inputs = o.node().InputDefs();
  o.Need(!o.Has(3) || HoldsBytes(o, 3) || inputs[3]->Type() == inputs[0]->Type(),
         "input zero_points must be uint8, or have the type of A");
  o.NeedSize(3, n * (HoldsBytes(o, 3) ? Blocks(blocks * bits, 8) : blocks));
  if (o.Size(4) != blocks * block) o.NeedSize(4, k);
  o.NeedValues(4, 0, blocks - 1);
  o.NeedSize(5, n);
}

void GatherBlockQuantized(const Operands& o) {
  const int64_t bits = Bits(o, "bits"), block = BlockSize(o), rank = o.Rank(0);
  const int64_t in_byte = HoldsBytes(o, 0) ? 8 / bits : 1;
  o.Need(HoldsBytes(o, 0) || bits == 4, "attribute bits must be 4 for data of 4 bits");
  if (rank == kAny) return;
  o.NeedRank(0, 1);
  for (const char* name : {"gather_axis", "quantize_axis"}) o.NeedInts(name, -rank, rank - 1);
  const int64_t axis = (o.Int("quantize_axis", 1) + rank) % rank;
  o.Need(!HoldsBytes(o, 0) || axis == rank - 1, "attribute quantize_axis must be the last axis for uint8 data");
  TensorShape shape = *o.Shape(0);
  shape[axis] = Blocks(Times(shape[axis], in_byte), block);
  o.NeedOf(2, o.Shape(2).value_or(shape) == shape, "must have shape ", shape);
  shape[axis] = Blocks(shape[axis], in_byte);
  o.NeedOf(3, o.Shape(3).value_or(shape) == shape, "must have shape ", shape);
}

// Exporters differ on the order of a matrix's two axes, so only the number of its weights is checked.
template <bool kQuantized>
void Experts(const Operands& o) {
  constexpr int kStep = kQuantized ? 3 : 2, kSecond = 2 + kStep, kThird = 2 + 2 * kStep, kZeros = 11;
  const std::string activation = o.Attribute("activation_type") ? o.Attribute("activation_type")->s() : "";
  const bool fused = (activation == "swiglu" || activation == "geglu") && !o.Has(kThird);
  const int64_t block = o.Int("block_size", 0) > 0 ? BlockSize(o) : 0;
  int64_t in_byte[] = {1, 1, 1};
  for (int layer = 0; kQuantized && layer < 3; ++layer) {
    in_byte[layer] = 8 / Bits(o, MakeString("fc", layer + 1, "_expert_weight_bits"), Bits(o, "expert_weight_bits"));
  }
  o.NeedInts("swiglu_fusion", 0, 2);
  o.NeedInts("weights_prepacked", -1, 1);
  o.Need(o.Int("use_sparse_mixer", 0) != 1 || o.Int("k", 1) == 2, "the sparse mixer needs k=2");
  if (kQuantized && o.Has(kThird)) o.NeedInput(kThird + 1);
  if (!o.Running()) return;

  o.NeedRank(0, 2, 3);
  o.NeedElements(kSecond);
  const int64_t hidden = o.Dim(0, -1), experts = o.Dim(1, 1);
  o.NeedOf(0, hidden > 0, "its last axis must not be empty");
  o.NeedShape(1, {o.Size(0) / hidden, kAny});
  o.NeedOf(1, experts >= 1 && experts <= packed::kMostExperts, "must have from 1 to ", packed::kMostExperts,
           " experts");
  o.NeedInts("k", 1, experts);
  const int64_t inner = o.Size(kSecond) * in_byte[1] / experts / hidden;
  o.Need(std::max({2 * inner * experts, hidden * experts, o.Dim(1, 0) * o.Int("k", 1)}) <= kMost / 2,
         "it is too large");
  for (const int layer : {1, 0, 2}) {
    const int weights = 2 + layer * kStep;
    const int64_t n = layer == 1 ? hidden : (fused ? 2 * inner : inner), k = layer == 1 ? inner : hidden;
    if (!o.Has(weights)) continue;
    o.NeedShape(weights, {experts, kAny, kAny});
    o.NeedOf(weights, k % std::max(in_byte[layer], block) == 0, "its rows of ", k, " must fill whole bytes and blocks");
    o.NeedSize(weights, experts * n * k / in_byte[layer]);
    o.NeedShape(weights + kStep - 1, {experts, n});
    if (!kQuantized) continue;
    o.NeedSize(weights + 1, experts * n * (block > 0 ? k / block : 1));
    o.Need(block > 0 || !o.Has(kZeros + layer) || n % in_byte[layer] == 0, "the zero points must fill whole bytes");
    o.NeedSize(kZeros + layer, experts * (block > 0 ? n * Blocks(k / block, in_byte[layer]) : n / in_byte[layer]));
  }
}

void MatMulBnb4(const Operands& o) {
  for (const char* name : {"K", "N", "block_size"}) o.NeedInts(name, 1, kMost);
  const int64_t count = o.Int("K", 1) * o.Int("N", 1);
  o.NeedSize(1, Blocks(count, 2));
  o.NeedSize(2, Blocks(count, o.Int("block_size", 1)));
}

void QGemm(const Operands& o) {
  if (o.Has(8)) o.NeedInput(7);
}

void Einsum(const Operands& o) {
  const std::string& equation = o.Attribute("equation")->s();
  std::istringstream terms(equation.substr(0, equation.find("->")));
  int input = 0;
  for (std::string term; std::getline(terms, term, ','); ++input) {
    const int64_t letters = std::count_if(term.begin(), term.end(), [](unsigned char c) { return std::isalpha(c); });
    o.NeedRank(input, letters, term.find('.') == std::string::npos ? letters : kMost);
  }
}

void Inverse(const Operands& o) {
  o.NeedRank(0, 2);
  o.NeedOf(0, o.Dim(0, -1) == o.Dim(0, -2) && o.Dim(0, -1) != 0, "must hold square matrices");
}

int64_t Directions(const Operands& o) {
  const auto* direction = o.Attribute("direction");
  return direction != nullptr && direction->s() == "bidirectional" ? 2 : 1;
}

template <int kGates>
void Recurrent(const Operands& o) {
  const int64_t hidden = o.Int("hidden_size", kAny);
  o.NeedRank(0, 3, 3);
  o.NeedShape(1, {Directions(o), Times(hidden, kGates), o.Dim(0, 2)});
  o.NeedShape(2, {Directions(o), Times(hidden, kGates), hidden});
  if (o.OnCpu() && kGates > 1) {
    o.NeedOf(0, o.Dim(0, 1) != 0 && (kGates == 4 || o.Dim(0, 0) != 0), "must not be empty");
  }
  // The CPU's kernels check the rest themselves.
  if (o.OnCpu() || !o.Running()) return;
  o.NeedShape(3, {Directions(o), Times(hidden, 2 * kGates)});
  o.NeedShape(4, {o.Dim(0, 1)});
  o.NeedValues(4, 0, o.Dim(0, 0));
  for (const int state : {5, 6}) o.NeedShape(state, {Directions(o), o.Dim(0, 1), hidden});
}

void DynamicQuantizeLstm(const Operands& o) {
  const int64_t hidden = o.Int("hidden_size", kAny);
  o.NeedRank(0, 3, 3);
  o.NeedOf(0, o.Dim(0, 1) != 0, "must not be empty");
  o.NeedShape(1, {Directions(o), o.Dim(0, 2), Times(hidden, 4)});
  o.NeedShape(2, {Directions(o), hidden, Times(hidden, 4)});
  o.NeedShape(3, {Directions(o), Times(hidden, 8)});
  o.NeedShape(4, {o.Dim(0, 1)});
  if (o.Running()) o.NeedValues(4, 0, o.Dim(0, 0));
  for (const int state : {5, 6}) o.NeedShape(state, {Directions(o), o.Dim(0, 1), hidden});
  o.NeedShape(7, {Directions(o), Times(hidden, 3)});
  // The scales and zero points of W and of R.
  for (const int input : {8, 9, 10, 11}) {
    o.Rank(input) == 1 ? o.NeedShape(input, {Directions(o)}) : o.NeedShape(input, {Directions(o), Times(hidden, 4)});
  }
  for (const int scale : {8, 10}) o.NeedSize(scale + 1, o.Size(scale));
}

void AttnLstm(const Operands& o) {
  o.NeedOutput(0);
  o.NeedRank(0, 3, 3);
  for (const int input : {8, 9, 10, 11}) o.NeedInput(input);
}

}  // namespace

Rules MatrixRules() {
  return {
      {kOnnxDomain, "Einsum", Einsum},
      {kOnnxDomain, "GRU", Recurrent<3>},
      {kOnnxDomain, "LSTM", Recurrent<4>},
      {kOnnxDomain, "MatMul", Product<1>},
      {kOnnxDomain, "MatMulInteger", Product<1>},
      {kOnnxDomain, "QLinearMatMul", Product<3>},
      {kOnnxDomain, "RNN", Recurrent<1>},
      {kMSDomain, "AttnLSTM", AttnLstm},
      {kMSDomain, "DynamicQuantizeLSTM", DynamicQuantizeLstm},
      {kMSDomain, "DynamicQuantizeMatMul", ProductAndBias<4>},
      {kMSDomain, "FusedMatMul", Product<1>},
      {kMSDomain, "GatherBlockQuantized", GatherBlockQuantized},
      {kMSDomain, "Inverse", Inverse},
      {kMSDomain, "MatMulBnb4", MatMulBnb4},
      {kMSDomain, "MatMulInteger16", Product<1>},
      {kMSDomain, "MatMulIntegerToFloat", ProductAndBias<6>},
      {kMSDomain, "MatMulNBits", MatMulNBits},
      {kMSDomain, "MoE", Experts<false>},
      {kMSDomain, "QGemm", QGemm},
      {kMSDomain, "QMoE", Experts<true>},
      {kMSDomain, "TransposeMatMul", Product<1>},
  };
}

}  // namespace onnxruntime::checks
