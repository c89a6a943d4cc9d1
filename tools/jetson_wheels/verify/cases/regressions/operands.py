"""Nodes whose inputs and attributes disagree. A kernel that trusted them went out of bounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..regression import CPU, CUDA, Regression, refused, survives
from ._single import Array, Single, f32, i32, i64, ones, single

Refusals = Iterator[tuple[Single, str]]


def _bytes(*shape: int) -> Array:
    return np.ones(shape, np.uint8)


def _images() -> Refusals:
    x, w = ones(1, 2, 4, 4), ones(2, 2, 3, 3)
    yield single("Conv", x, w, ones(1)), "must have 2 elements"
    yield single("Conv", ones(4), w), "at least 3 dimensions"
    yield single("ConvTranspose", x, w, ones(1)), "must have 2 elements"
    yield single("ConvTranspose", x, w, strides=[2]), "strides has 1"
    scale, zero = f32(1), _bytes()
    quantised = _bytes(1, 2, 4, 4), scale, zero, _bytes(2, 2, 3, 3), scale, zero, scale, zero
    yield single("QLinearConv", *quantised, i32([1])), "must have 2 elements"
    for pool in ("MaxPool", "AveragePool", "LpPool"):
        yield single(pool, ones(1, 2, 4), kernel_shape=[2, 2]), "at least 4 dimensions"
    mask = ones(1, 1, 1, 4, dtype=np.int32)
    yield single("ms.MaxpoolWithMask", x, mask, kernel_shape=[2, 2]), "must have size 4"
    yield single("Col2Im", ones(1, 4, 1), i64([4, 4]), i64([2, 2])), "must have size 9"
    yield single("RoiAlign", x, ones(1, 4), i64([7])), "batch_indices"
    yield single("ms.CropAndResize", x, ones(1, 4), i32([7]), i32([2, 2])), "batch_indices"
    yield single("ms.CropAndResize", x, ones(1, 4), i32([0]), i32([2])), "must have size 2"
    yield single("MaxRoiPool", x, ones(5), pooled_shape=[2, 2]), "must have 2 dimensions"
    yield single("AffineGrid", ones(1, 2, 3), i64([9, 1, 2, 2])), "must have size 9"
    yield single("Resize", x, None, None, i64([2]), axes=[2, 3]), "must have 2 elements"


def _matrices() -> Refusals:
    yield single("MatMul", ones(9), ones(1)), "must have 9 elements"
    yield single("MatMulInteger", _bytes(9), _bytes(1)), "must have 9 elements"
    bias = ones(1, 2), _bytes(2, 9), f32(1), _bytes(), ones(1)
    yield single("ms.DynamicQuantizeMatMul", *bias), "must have 9 elements"
    sizes: dict[str, Any] = {"K": 32, "N": 4, "block_size": 16}
    for constant in (False, True):
        short = ones(1, 32), _bytes(1, 2, 8), ones(8)
        yield single("ms.MatMulNBits", *short, constant=constant, **sizes), "must have 64 elements"
        weights = ones(1, 1, 2), ones(1, 4, 2), ones(1, 4, 4)
        yield single("LSTM", *weights, constant=constant, hidden_size=4), "must have size 16"
    table = _bytes(4, 16), i64([1])
    yield single("ms.GatherBlockQuantized", *table, ones(4, 1), block_size=16), "must have shape"
    routed = ones(1, 8), ones(1, 2)
    yield single("ms.MoE", *routed, ones(2, 4, 8), None, ones(2, 8, 4), k=3), "attribute k holds 3"
    yield single("ms.MoE", *routed, ones(2, 2, 8), None, ones(2, 8, 4)), "must have 64 elements"
    layers = _bytes(2, 4, 4), ones(2, 4), None, _bytes(2, 8, 2), ones(2, 4)
    yield single("ms.QMoE", *routed, *layers), "must have 16 elements"
    packed = ones(1, 32), _bytes(64), ones(1)
    yield single("ms.MatMulBnb4", *packed, quant_type=1, **sizes), "must have 8 elements"
    lstm = ones(1, 1, 1), _bytes(1, 1, 4), _bytes(1, 1, 4), *[None] * 5, ones(1), _bytes(1)
    for scale, zero, name in (
        (ones(0), _bytes(1), "R_scale"),
        (ones(1), _bytes(0), "R_zero_point"),
    ):
        yield single("ms.DynamicQuantizeLSTM", *lstm, scale, zero, hidden_size=1), name
    yield single("GRU", ones(2), ones(1, 3, 2), ones(1, 3, 1), hidden_size=1), "at least 3"
    yield single("Einsum", ones(2), ones(2, 2), equation="ij,jk"), "at least 2 dimensions"
    yield single("ms.Inverse", ones(2, 3)), "square"


def _transformers() -> Refusals:
    x = ones(1, 2, 4)
    yield single("ms.Attention", x, ones(4, 12), ones(12), num_heads=3), "into 3 heads"
    sizes: dict[str, Any] = {"num_heads": 1, "qkv_hidden_sizes": [4, 4, 999]}
    yield single("ms.Attention", x, ones(4, 12), ones(12), constant=True, **sizes), "size 1007"
    yield single("ms.RotaryEmbedding", x, i64([[0, 9]]), ones(2, 2), ones(2, 2)), "position_ids"
    yield single("ms.RotaryEmbedding", x, i64([0]), ones(2, 8), ones(2, 8)), "heads of size 16"
    yield single("ms.NGramRepeatBlock", i64([[-9, -9]]), ones(1, 4), ngram_size=1), "vocabulary"
    half = ones(1, 2, 4, dtype=np.float16)
    narrow = single("ms.SkipLayerNormalization", half, half, half[0, 0, :1], constant=True)
    yield narrow, "must have 4 elements"
    words = i32([[9, 1]]), ones(2, 1, 2, 3), ones(2), ones(4, 3)
    yield single("ms.WordConvEmbedding", *words), "holds 9"


def _tensors() -> Refusals:
    yield single("GatherND", ones(3, 3), i64([[1], [2]]), batch_dims=1), "must have size 3"
    yield single("GatherND", ones(0), i64([[0]])), "must not be empty"
    yield single("STFT", ones(1, 0, 1), i64(1)), "must have samples"
    yield single("CumSum", ones(3), i64([])), "must not be empty"
    yield single("NonMaxSuppression", ones(1, 1, 4), ones(1, 1, 1), i64([])), "must not be empty"
    yield single("Split", ones(4), i64([9, -5]), outputs=2), "holds -5"
    yield single("Tile", ones(4), i64([2**62])), "cannot be repeated"
    yield single("STFT", ones(1, 8, 1), i64(1), None, i64(0)), "holds 0"
    yield single("DFT", ones(1, 8, 1), None, i64(-1)), "not an axis"
    yield single("ReverseSequence", ones(4), i64([1])), "at least 2 dimensions"
    yield single("ms.ExpandDims", ones(9), i32(5)), "Axis must be"


def _on_the_cpu() -> Refusals:
    """These read values that a GPU's kernel has its own way with."""
    x = ones(1, 2, 4)
    yield single("MaxUnpool", ones(1, 1, 1), i64([[[9]]]), kernel_shape=[2]), "Index 9"
    yield single("GridSample", ones(1, 1, 0, 2), ones(1, 1, 1, 2)), "must not be empty"
    yield single("ms.Attention", x, ones(4, 12), ones(12), i32([-9]), num_heads=1), "holds -9"
    grouped = ones(1, 2, 24), None, None, None, None, i32([999]), i32(2)
    heads: dict[str, Any] = {"num_heads": 1, "kv_num_heads": 1}
    yield single("ms.GroupQueryAttention", *grouped, outputs=3, **heads), "seqlens_k"
    tables = i32([[0]]), None, ones(2, 4), ones(2, 4), None, ones(4), ones(4), None, i32([[-9]])
    yield single("ms.EmbedLayerNormalization", *tables, outputs=2), "position_ids holds -9"
    groups = ones(1, 16), _bytes(1, 1, 8), ones(1), None, i32([9] * 16)
    yield single("ms.MatMulNBits", *groups, K=16, N=1, block_size=16), "g_idx holds 9"
    far = ones(1, 1, 4, 4), ones(1, 4), i64([0])
    yield single("RoiAlign", *far, spatial_scale=3e38), "spatial_scale"


def cases() -> Iterator[Regression]:
    for family in (_images, _matrices, _transformers, _tensors, _on_the_cpu):
        providers = [CPU] if family is _on_the_cpu else [CPU, CUDA]
        for number, ((model, feeds), words) in enumerate(family()):
            name = f"{family.__name__[1:]}-{number}-{model.graph.node[0].op_type}"
            yield refused(name, model, words, feeds, providers=providers)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        layer = ones(1, 6, 2), ones(1, gates, 2), ones(1, gates, 1), None
        # cuDNN has only this form of a GRU.
        form: dict[str, Any] = {"linear_before_reset": 1} if op == "GRU" else {}
        model, feeds = single(op, *layer, i32([1, 1, 1]), hidden_size=1, **form)
        yield refused(f"{op}-lengths", model, "must have size 6", feeds, providers=[CUDA])
    padding = single("ms.RemovePadding", ones(2, 2, 4), i32([2**30, -9]), outputs=4)
    yield survives("RemovePadding", *padding, providers=[CUDA])
    groups = ones(1, 16), _bytes(1, 1, 8), ones(1), None, i32([2**30] * 16)
    reordered = single("ms.MatMulNBits", *groups, K=16, N=1, block_size=16)
    yield survives("MatMulNBits-groups", *reordered, providers=[CUDA])
    x = ones(1, 2, 4)
    masked = single("ms.MultiHeadAttention", x, x, x, None, i32([-(2**30)]), num_heads=1)
    yield survives("MultiHeadAttention-mask", *masked, providers=[CPU])
