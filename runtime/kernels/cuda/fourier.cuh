// Licensed under the MIT License.

#pragma once

#include "jetson/kernels/cuda/for_each.cuh"

namespace onnxruntime {
namespace cuda {
namespace general {
namespace {

// The signals are the lines of [outer, length, inner] along the middle axis, or with STFT the frames of each line.
// Between the first and the last step they lie in scratch, one after another, as `points` complex numbers each.
struct Transform {
  Elements x, window, y;
  int length, parts;  // `parts` is 1 for real and 2 for complex input.
  fast_divmod inner, frames, points;
  int hop;
  bool inverse, onesided;

  int Kept() const { return onesided && !inverse ? points.d_ / 2 + 1 : points.d_; }
  int OutputParts() const { return onesided && inverse ? 1 : 2; }
};

template <typename V>
struct Complex {
  V real, imaginary;
};

struct LoadStep {
  Transform transform;
  void* to;

  template <typename V>
  __device__ __forceinline__ void At(int i) const {
    const Transform& t = transform;
    int line, point, within, frame;
    t.points.divmod(i, line, point);
    t.inner.divmod(line, line, within);
    t.frames.divmod(line, line, frame);
    // The half that a one-sided spectrum leaves out is the conjugate of the other.
    const bool mirrored = t.inverse && t.onesided && 2 * point > t.points.d_;
    const int index = frame * t.hop + (mirrored ? t.points.d_ - point : point);
    Complex<V> value{0, 0};
    if (index < t.length) {
      const int at = ((line * t.length + index) * t.inner.d_ + within) * t.parts;
      const V weight = t.window.data ? t.window.Get<V>(point) : 1;
      value.real = weight * t.x.Get<V>(at);
      if (t.parts == 2) value.imaginary = (mirrored ? -weight : weight) * t.x.Get<V>(at + 1);
    }
    static_cast<Complex<V>*>(to)[i] = value;
  }
};

// One pass of Stockham's algorithm, which joins `radix` transforms of `done` points each.
struct PassStep {
  const void* from;
  void* to;
  fast_divmod points, done, joined;
  int radix;
  bool inverse;

  template <typename V>
  __device__ __forceinline__ void At(int i) const {
    int group, frequency;
    const int point = points.mod(i);
    joined.divmod(point, group, frequency);
    const Complex<V>* terms =
        static_cast<const Complex<V>*>(from) + (i - point) + group * done.d_ + done.mod(frequency);
    const int apart = points.d_ / radix;
    Complex<V> sum = terms[0];
    unsigned turn = 0;
#pragma unroll 1
    for (int k = 1; k < radix; ++k) {
      turn += frequency;
      if (turn >= static_cast<unsigned>(joined.d_)) turn -= joined.d_;
      const V half_turns = (inverse ? 2 : -2) * static_cast<V>(turn) / joined.d_;
      V sine, cosine;
      if constexpr (std::is_same<V, float>::value) {
        sincospif(half_turns, &sine, &cosine);
      } else {
        sincospi(half_turns, &sine, &cosine);
      }
      const Complex<V> term = terms[k * apart];
      sum.real += term.real * cosine - term.imaginary * sine;
      sum.imaginary += term.real * sine + term.imaginary * cosine;
    }
    static_cast<Complex<V>*>(to)[i] = sum;
  }
};

struct StoreStep {
  Transform transform;
  const void* from;
  fast_divmod kept, parts;

  template <typename V>
  __device__ __forceinline__ void At(int i) const {
    int line, part, within, point;
    parts.divmod(i, line, part);
    transform.inner.divmod(line, line, within);
    kept.divmod(line, line, point);
    const int points = transform.points.d_;
    const V value = static_cast<const V*>(from)[2 * ((line * transform.inner.d_ + within) * points + point) + part];
    transform.y.Set(i, transform.inverse ? value / points : value);
  }
};

// The smallest factor, but 4 for two 2s. A pass costs as many terms for each point as its radix.
int NextRadix(int rest) {
  if (rest % 4 == 0) return 4;
  for (int factor = 2; factor <= rest / factor; ++factor) {
    if (rest % factor == 0) return factor;
  }
  return rest;
}

// `size` is the number of values in the output, which may be the input's memory.
Status RunTransform(const CudaKernel& kernel, OpKernelContext* context, const Transform& transform, int64_t size) {
  const int points = transform.points.d_, kept = transform.Kept(), parts = transform.OutputParts();
  const cudaStream_t stream = kernel.Stream(context);
  const int32_t type = transform.x.type;
  const int64_t count = size / kept / parts * points;
  const Scratch first(kernel, context, 2 * count, type), second(kernel, context, 2 * count, type);
  void *current = first.elements().data, *spare = second.elements().data;
  ORT_RETURN_IF_ERROR(ForEachReal(stream, type, count, LoadStep{transform, current}));
  for (int done = 1; done < points;) {
    const int radix = NextRadix(points / done);
    const PassStep pass{current,          spare, transform.points, fast_divmod(done), fast_divmod(done * radix), radix,
                        transform.inverse};
    ORT_RETURN_IF_ERROR(ForEachReal(stream, type, count, pass));
    std::swap(current, spare);
    done *= radix;
  }
  return ForEachReal(stream, type, size, StoreStep{transform, current, fast_divmod(kept), fast_divmod(parts)});
}

// `shape` is the output's, except that the sizes of `axis` and of the last axis are set here.
Status RunTransform(const CudaKernel& kernel, OpKernelContext* context, Transform transform, TensorShape shape,
                    size_t axis) {
  shape[axis] = transform.Kept();
  shape[shape.NumDimensions() - 1] = transform.OutputParts();
  transform.y = ElementsOf(context->Output(0, shape));
  return RunTransform(kernel, context, transform, shape.Size());
}

int64_t ScalarInput(OpKernelContext* context, int index, int64_t usual) {
  const Tensor* tensor = context->Input<Tensor>(index);
  if (tensor == nullptr) return usual;
  ORT_ENFORCE(tensor->Shape().Size() == 1, "Input ", index, " must be a scalar, but its shape is ", tensor->Shape(),
              ".");
  return ElementsOf(tensor).Get<int64_t>(0);
}

class Dft final : public CudaKernel {
 public:
  explicit Dft(const OpKernelInfo& info)
      : CudaKernel(info),
        axis_(info.GetAttrOrDefault<int64_t>("axis", info.node().SinceVersion() < 20 ? 1 : -2)),
        inverse_(info.GetAttrOrDefault<int64_t>("inverse", 0) != 0),
        onesided_(info.GetAttrOrDefault<int64_t>("onesided", 0) != 0) {}

  Status ComputeInternal(OpKernelContext* context) const override {
    const Tensor* x = context->Input<Tensor>(0);
    const TensorShape& shape = x->Shape();
    const size_t rank = shape.NumDimensions();
    ORT_RETURN_IF(rank < 2 || (shape[rank - 1] != 1 && shape[rank - 1] != 2),
                  "The input's last axis must have 1 or 2 elements, but its shape is ", shape, ".");
    const size_t axis = HandleNegativeAxis(ScalarInput(context, 2, axis_), rank);
    ORT_RETURN_IF(axis == rank - 1, "The last axis holds the real and imaginary parts, and cannot be transformed.");
    const int64_t points = ScalarInput(context, 1, inverse_ && onesided_ ? 2 * (shape[axis] - 1) : shape[axis]);
    ORT_RETURN_IF(points < 1, "dft_length must be positive, not ", points, ".");
    const Transform transform{ElementsOf(x),
                              {},
                              {},
                              ToInt(shape[axis]),
                              ToInt(shape[rank - 1]),
                              fast_divmod(ToInt(shape.SizeFromDimension(axis + 1) / shape[rank - 1])),
                              fast_divmod(1),
                              fast_divmod(ToInt(points)),
                              0,
                              inverse_,
                              onesided_};
    return RunTransform(*this, context, transform, shape, axis);
  }

 private:
  const int64_t axis_;
  const bool inverse_, onesided_;
};

class Stft final : public CudaKernel {
 public:
  explicit Stft(const OpKernelInfo& info)
      : CudaKernel(info), onesided_(info.GetAttrOrDefault<int64_t>("onesided", 1) != 0) {}

  Status ComputeInternal(OpKernelContext* context) const override {
    const Tensor *x = context->Input<Tensor>(0), *window = context->Input<Tensor>(2);
    const TensorShape& shape = x->Shape();
    // Exporters also write a real signal without the last axis, which the CPU provider accepts.
    const int64_t parts = shape.NumDimensions() == 2 ? 1 : shape.NumDimensions() == 3 ? shape[2] : 0;
    ORT_RETURN_IF(parts != 1 && parts != 2, "The signal must have the shape {N,L,1} or {N,L,2}, not ", shape, ".");
    const int64_t hop = ScalarInput(context, 1, 0),
                  points = ScalarInput(context, 3, window ? window->Shape().Size() : shape[1]);
    ORT_RETURN_IF(window && window->Shape().Size() != points, "The window must have frame_length elements.");
    ORT_RETURN_IF(hop < 1 || points < 1 || points > shape[1], "Frames of ", points, " samples, ", hop,
                  " apart, do not fit a signal of ", shape[1], ".");
    const int64_t frames = (shape[1] - points) / hop + 1;
    const Transform transform{ElementsOf(x),
                              ElementsOf(window),
                              {},
                              ToInt(shape[1]),
                              ToInt(parts),
                              fast_divmod(1),
                              fast_divmod(ToInt(frames)),
                              fast_divmod(ToInt(points)),
                              ToInt(hop),
                              false,
                              onesided_};
    return RunTransform(*this, context, transform, {shape[0], frames, points, 2}, 2);
  }

 private:
  const bool onesided_;
};

// Microsoft's Rfft and Irfft, as one transform along each of the last axes. That along the very last is one-sided.
class RealFft final : public CudaKernel {
 public:
  explicit RealFft(const OpKernelInfo& info)
      : CudaKernel(info),
        axes_(info.GetAttrOrDefault<int64_t>("signal_ndim", 1)),
        inverse_(info.node().OpType() == "Irfft") {
    ORT_ENFORCE(axes_ >= 1 && axes_ <= 3, "signal_ndim must be 1, 2 or 3, not ", axes_, ".");
    ORT_ENFORCE(info.GetAttrOrDefault<int64_t>("normalized", 0) == 0 && info.GetAttrOrDefault<int64_t>("onesided", 1),
                "The transform must be onesided, and not normalized.");
  }

  Status ComputeInternal(OpKernelContext* context) const override {
    const Tensor* x = context->Input<Tensor>(0);
    TensorShapeVector sizes = x->Shape().AsShapeVector();
    if (!inverse_) sizes.push_back(2);
    const int64_t last = static_cast<int64_t>(sizes.size()) - 2;
    ORT_RETURN_IF(last + 1 < axes_ || sizes.back() != 2 || sizes[last] <= inverse_, "An input of shape ", x->Shape(),
                  " does not hold a ", inverse_ ? "spectrum" : "signal", " with ", axes_, " axes.");
    const int64_t points = inverse_ ? 2 * (sizes[last] - 1) : sizes[last];
    TensorShape spectrum(sizes), signal = spectrum.Slice(0, last + 1);
    spectrum[last] = points / 2 + 1;
    signal[last] = points;
    const Tensor* y = context->Output(0, inverse_ ? signal : spectrum);
    if (signal.Size() == 0) return Status::OK();

    const Scratch between(*this, context, axes_ > 1 ? spectrum.Size() : 0, x->GetElementType());
    for (int64_t step = 0; step < axes_; ++step) {
      const int64_t axis = inverse_ ? last + 1 - axes_ + step : last - step;
      const bool from_real = axis == last && !inverse_, to_real = axis == last && inverse_;
      const Transform transform{step == 0 ? ElementsOf(x) : between.elements(),
                                {},
                                step + 1 == axes_ ? ElementsOf(y) : between.elements(),
                                ToInt(from_real ? points : spectrum[axis]),
                                from_real ? 1 : 2,
                                fast_divmod(ToInt(spectrum.SizeFromDimension(axis + 1) / 2)),
                                fast_divmod(1),
                                fast_divmod(ToInt(signal[axis])),
                                0,
                                inverse_,
                                axis == last};
      ORT_RETURN_IF_ERROR(RunTransform(*this, context, transform, (to_real ? signal : spectrum).Size()));
    }
    return Status::OK();
  }

 private:
  const int64_t axes_;
  const bool inverse_;
};

}  // namespace

Status RegisterFourierKernels(KernelRegistry& registry) {
  ORT_RETURN_IF_ERROR(Register<Dft>(registry, {{"DFT", 17, 20, {{"T1", Reals()}}, {1, 2}}}));
  ORT_RETURN_IF_ERROR(Register<RealFft>(
      registry, {{"Rfft", 1, 1, {{"T", Reals()}}, {}, kMSDomain}, {"Irfft", 1, 1, {{"T", Reals()}}, {}, kMSDomain}}));
  return Register<Stft>(registry, {{"STFT", 17, 17, {{"T1", Reals()}}, {1, 3}}});
}

}  // namespace general
}  // namespace cuda
}  // namespace onnxruntime
