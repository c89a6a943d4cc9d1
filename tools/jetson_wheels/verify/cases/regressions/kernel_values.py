"""Valid models on which a kernel of ORT 1.21 gives a wrong value or crashes."""

from collections.abc import Iterator
from functools import partial
from math import erf, inf, nan
from typing import Any

import numpy as np

from ..regression import CPU, CUDA, Regression, gives, parse, refused
from ._single import f32, i32, i64, ones, single


def _pools() -> Iterator[Regression]:
    # The rank, the type, the channels and the attributes each choose another kernel.
    for rank in (1, 2, 3):
        for dtype in ("float32", "float16"):
            for channels in (1, 16):
                x = np.full((1, channels, *[2] * rank), -inf, dtype)
                text = f"({dtype.removesuffix('32')}{list(x.shape)} x) => (y) {{ y = %s (x) }}"
                y = np.full((1, channels, *[1] * rank), -inf, dtype)
                for node in (f"MaxPool <kernel_shape = {[2] * rank}>", "GlobalMaxPool"):
                    name = f"{node.split()[0]}-{rank}d-{dtype}-{channels}"
                    yield gives(name, parse(text % node), {"x": x}, [y])
        x = np.full((1, 1, *[2] * rank), -inf, np.float32)
        y = np.full((1, 1, *[1] * rank), -inf, np.float32)
        indexed = single("MaxPool", x, outputs=2, kernel_shape=[2] * rank)
        yield gives(f"pool-index-{rank}d", *indexed, [y, np.zeros(y.shape, np.int64)])


def _halves_on_the_cpu() -> Iterator[Regression]:
    """Arm has kernels of its own for these. In a sum of halves, 2048 and 1 make 2048."""
    one, long = partial(ones, dtype=np.float16), 4096
    bits: dict[str, Any] = {"K": long, "N": 16, "block_size": 32, "constant": True}
    nines = np.full((16, long // 32, 16), 0x99, np.uint8), one(16 * long // 32)
    past_the_end: dict[str, Any] = {"ceil_mode": 1, "count_include_pad": 1, "strides": [2]}
    for case, outputs in (
        (single("GlobalAveragePool", one(1, 1, long)), [one(1, 1, 1)]),
        (single("AveragePool", one(1, 1, 3), kernel_shape=[2], **past_the_end), [one(1, 1, 2)]),
        (
            single("MaxPool", one(1, 1, 1), outputs=2, kernel_shape=[1]),
            [one(1, 1, 1), i64([[[0]]])],
        ),
        (single("Conv", one(1, long, 1), one(1, long, 1)), [one(1, 1, 1) * long]),
        (single("ms.MatMulNBits", one(1, 1, long), *nines, **bits), [one(1, 1, 16) * long]),
    ):
        yield gives(f"{case[0].graph.node[0].op_type}-in-half", *case, outputs, providers=[CPU])


def _sums_on_the_cpu() -> Iterator[Regression]:
    # Where these have no kernel, ONNX's body for the operator could take their place.
    for operator, each in (("L1", [3, 4]), ("L2", [3, 4]), ("SumSquare", [9, 16])):
        for dtype in ("float16", "float64", "int64"):
            node = single(f"Reduce{operator}", np.array([3, -4], dtype), noop_with_empty_axes=1)
            name, y = f"{operator}-{dtype}-with-no-axis", np.array(each, dtype)
            yield gives(name, *node, [y], providers=[CPU])
    after = single("LRN", f32([1e6, 1, 1]).reshape(1, 3, 1, 1), size=1, alpha=1.0, beta=1.0)
    y = f32([1e-6, 0.5, 0.5]).reshape(1, 3, 1, 1)
    yield gives("lrn-after-a-large-channel", *after, [y], providers=[CPU])


def _infinities() -> Iterator[Regression]:
    x = f32([nan, 0.5, -inf] * 13)
    yield gives("erf-of-nan", *single("Erf", x), [f32([erf(value) for value in x])])
    x = f32([inf, -inf, 2, -2])
    yield gives("prelu-of-infinity", *single("PRelu", x, f32([0.5])), [f32([inf, -inf, 2, -1])])
    slopes = f32([inf, 1, inf, inf])
    yield gives("prelu-infinite-slope", *single("PRelu", x, slopes), [f32([inf, -inf, 2, -inf])])
    rows = {"none": ([-inf, -inf], -inf), "high": ([1, inf], inf), "low": ([-inf, -999], -999)}
    for name, (row, total) in rows.items():
        whole = single("ReduceLogSumExp", f32(row), keepdims=0)
        yield gives(f"log-sum-exp-{name}", *whole, [f32(total)])
        across = single("ReduceLogSumExp", f32([row, row]).T.copy(), i64([0]), keepdims=0)
        yield gives(f"log-sum-exp-{name}-across", *across, [f32([total, total])])
    for opset in (18, 28):
        halves = single("ReduceLogSumExp", np.array([900, 899], np.float16), opset=opset)
        yield gives(f"log-sum-exp-half-{opset}", *halves, [np.array([900.5], np.float16)])
    x = f32([1, nan, 3, 2])
    for largest, order in ((1, [1, 2, 3]), (0, [0, 3, 2])):
        top = single("TopK", x, i64([3]), outputs=2, largest=largest)
        yield gives(f"top-k-nan-{largest}", *top, [x[order], i64(order)], providers=[CPU])


def _arithmetic() -> Iterator[Regression]:
    text = """(float[10] x) => (within) {
        y = Sigmoid (x)
        low = ReduceMin (y)
        high = ReduceMax (y)
        above = GreaterOrEqual (low, zero)
        below = LessOrEqual (high, one)
        within = And (above, below)
    }"""
    model = parse(text, zero=f32(0), one=f32(1))
    # x86 went above 1 at the first, and Arm below 0 at the second.
    yield gives("sigmoid-range", model, {"x": f32([17.934595, -18] * 5)}, [np.array([True])])
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    yield gives("einsum-sum-and-transpose", *single("Einsum", x, equation="ijk->ki"), [x.sum(1).T])
    fractions = single("OneHot", f32([1.5, -0.5]), f32(2), f32([0, 1]))
    yield gives("one-hot-fractions", *fractions, [f32([[0, 1], [1, 0]])])


def _integers() -> Iterator[Regression]:
    x, nine = i64([2**31 + 5, 3, 2**32 - 1, -(2**31) - 5]), i64([9] * 4)
    yield gives("int64-max", *single("Max", x, nine), [np.maximum(x, 9)], rtol=0)
    yield gives("int64-min", *single("Min", x, nine), [np.minimum(x, 9)], rtol=0)
    yield gives("int64-clip", *single("Clip", x, i64(0), i64(9)), [np.clip(x, 0, 9)], rtol=0)
    yield gives("int64-sign", *single("Sign", x), [np.sign(x)], rtol=0)
    many = np.tile(x, 8)
    yield gives("int64-reduce-max", *single("ReduceMax", many), [x[2:3]], rtol=0)
    yield gives("int64-arg-max", *single("ArgMax", many), [i64([2])])
    lowest = i32([-(2**31), 6])
    yield gives("lowest-over-minus-one", *single("Div", lowest, i32(-1)), [i32([-(2**31), -6])])
    yield gives("lowest-mod-minus-one", *single("Mod", lowest, i32(-1)), [i32([0, 0])])
    for operator in ("Div", "Mod"):
        for dtype in ("int32", "int64", "uint8"):
            model, feeds = single(operator, np.array([4, 6], dtype), np.array([2, 0], dtype))
            yield refused(f"{operator}-{dtype}-by-zero", model, "by zero", feeds)
    norm = single("ReduceL2", i32([300_000, 400_000]))
    yield gives("integer-norm", *norm, [i32([500_000])], providers=[CPU])
    mean = single("ReduceMean", i32([2_000_000_000] * 3))
    yield gives("integer-mean", *mean, [i32([2_000_000_000])], providers=[CPU])
    steps = single("Range", i32(-2_000_000_000), i32(2_000_000_000), i32(1_500_000_000))
    places = i32([-2_000_000_000, -500_000_000, 1_000_000_000])
    yield gives("range-wider-than-its-type", *steps, [places], providers=[CPU])
    model, feeds = single("Range", f32(0), f32(inf), f32(1))
    yield refused("endless-range", model, "Range", feeds, providers=[CPU])
    for k, upper, kept in ((2**63 - 1, 1, 0), (-(2**63), 1, 1), (-(2**63), 0, 0)):
        far = single("Trilu", ones(2, 3), i64(k), upper=upper)
        yield gives(f"trilu-{upper}-{k}", *far, [kept * ones(2, 3)])


def _images() -> Iterator[Regression]:
    # Pixels 1 and 4 of the six lie at 4.5 and 14.5.
    for mode, places in (("ceil", [1, 5, 8, 11, 15, 18]), ("floor", [1, 4, 8, 11, 14, 18])):
        x, sizes = f32([range(20)]), i64([1, 6])
        resize = single("Resize", x, None, None, sizes, nearest_mode=f"round_prefer_{mode}")
        yield gives(f"resize-tie-{mode}", *resize, [f32([places])])
    x = f32([[[[1, 2], [3, 4]]]])
    spread = single("ConvTranspose", x, x, dilations=[2, 2], output_padding=[1, 1])
    y = np.pad(np.kron(x[0, 0], x[0, 0]), (0, 1))[None, None]
    yield gives("output-padding-of-a-stride", *spread, [y], providers=[CPU])
    far = f32([[[[1e10, -3e12], [5, 7]]]])
    mirror = single("GridSample", ones(1, 1, 1, 3), far, mode="nearest", padding_mode="reflection")
    yield gives("far-reflection", *mirror, [ones(1, 1, 1, 2)], providers=[CPU])


def _absent_and_empty() -> Iterator[Regression]:
    x, w = np.full((1, 1, 1, 1), 5, np.uint8), np.full((1, 1, 1, 1), 3, np.uint8)
    integer = single("ConvInteger", x, w, None, np.array(1, np.uint8))
    yield gives("no-input-zero-point", *integer, [i32([[[[10]]]])])
    attention = single("ms.Attention", ones(1, 2, 4), ones(4, 12), None, num_heads=1)
    yield gives("attention-without-bias", *attention, [4 * ones(1, 2, 4)], providers=[CPU])
    dft = single("DFT", ones(1, 2, 1), i64(2), None)
    yield gives("dft-without-axis", *dft, [f32([[[2, 0], [0, 0]]])])
    silence = single("DFT", ones(1, 0, 2), i64(2))
    yield gives("dft-of-no-samples", *silence, [0 * ones(1, 2, 2)], providers=[CPU])
    words = single("ms.WordConvEmbedding", i32([[0, 0]]), ones(2, 1, 2, 3), ones(2), ones(4, 3))
    yield gives("empty-word", *words, [0 * ones(1, 2)], providers=[CPU])
    x = ones(1, 2, 0, 3)
    yield gives("empty-instances", *single("InstanceNormalization", x, ones(2), ones(2)), [x])
    yield gives("empty-lrn", *single("LRN", ones(1, 0, 2, 2), size=3), [ones(1, 0, 2, 2)])
    yield gives("empty-expand-dims", *single("ms.ExpandDims", ones(0, 3), i32(2)), [ones(0, 3, 1)])
    whole = single("ScatterND", ones(2), ones(1, 0, dtype=np.int64), f32([[3, 4]]))
    yield gives("scatter-with-no-coordinates", *whole, [f32([3, 4])], providers=[CPU])
    still = single("RNN", ones(0, 1, 1), ones(1, 1, 1), ones(1, 1, 1), outputs=2, hidden_size=1)
    yield gives("no-steps", *still, [None, f32([[[0]]])], providers=[CPU])
    steps = ones(1, 2, 1), ones(1, 1, 1), ones(1, 1, 1), ones(1, 2), i32([0, 1])
    rnn = single("RNN", *steps, outputs=2, hidden_size=1)
    yield gives("empty-sequence", *rnn, [None, f32([[[0], [np.tanh(3)]]])], providers=[CPU])


def _rotary() -> Iterator[Regression]:
    """Arm has its own kernel for halves, with a path for each remainder of the head's size."""
    for size in (6, 12, 42):
        angles = np.linspace(0, 3, size // 2)
        x = np.linspace(-1, 1, size).astype(np.float16)
        turned = (x[0::2] + 1j * x[1::2].astype(float)) * np.exp(1j * angles)
        y = turned.view(float).astype(np.float16)
        cos, sin = (wave(angles).astype(np.float16)[None] for wave in (np.cos, np.sin))
        rotary = single("ms.RotaryEmbedding", x[None, None], i64([0]), cos, sin, interleaved=1)
        yield gives(f"interleaved-rotary-{size}", *rotary, [y[None, None]], atol=5e-3)


def _scatters() -> Iterator[Regression]:
    text = """(int64[2] shape) => (y) {
        at = ConstantOfShape <value = int64[1] {0}> (shape)
        updates = Expand (one, shape)
        y = ScatterND <reduction = "add"> (zero, at, updates)
    }"""
    model = parse(text, one=f32(1), zero=f32([[0]]))
    yield gives(
        "racing-updates", model, {"shape": i64([500_000, 1])}, [f32([[500_000]])], threads=4
    )
    for mode, start in (("linear", 3), ("linear", -1), ("circular", -1)):
        write = ones(1, 4, 1), ones(1, 2, 1), i64([start])
        inputs = "float[1,4,1] x0, float[1,2,1] x1, int64[1] x2"
        model = parse(
            f'({inputs}) => (y) {{ y = TensorScatter <mode = "{mode}"> (x0, x1, x2) }}', 24
        )
        feeds = {f"x{n}": x for n, x in enumerate(write)}
        yield refused(
            f"{mode}-write-at-{start}", model, "out of data bounds", feeds, providers=[CPU]
        )


def cases() -> Iterator[Regression]:
    model, feeds = single("ms.FusedMatMul", ones(3, 4), ones(3), transA=1)
    yield refused("fused-transposed-by-vector", model, "Give B the shape [K, 1]", feeds)
    x = ones(0, 4, 16)
    for operator, *inputs in (("Attention", ones(16, 48), ones(48)), ("MultiHeadAttention", x, x)):
        attention = single(f"ms.{operator}", x, *inputs, num_heads=2)
        yield gives(f"{operator}-empty-batch", *attention, [x], providers=[CUDA])
    for family in (
        _pools,
        _halves_on_the_cpu,
        _sums_on_the_cpu,
        _infinities,
        _arithmetic,
        _integers,
        _images,
        _absent_and_empty,
        _rotary,
        _scatters,
    ):
        yield from family()
