"""The models on which replay is tried, by name."""

from typing import Any

import numpy as np

from ..regression import parse

_X = "(float[n,8] x) => "
_DECODER = """(float[b,t,64] q, float[b,t,32] k, {length}, float[b,2,r,16] pk, float[b,2,r,16] pv)
    => (float[b,t,64] y, float[b,2,s,16] nk, float[b,2,s,16] nv) {{ {lengths}
    y, nk, nv = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
        (q, k, k, pk, pv, last, total) }}"""
# As onnxruntime-genai's builder writes it.
_FROM_MASK = """sum = ReduceSum <keepdims = 0> (mask, ones)  less = Sub (sum, ones)
    last = Cast <to = 6> (less)  sizes = Shape (mask)  size = Gather (sizes, one)
    total = Cast <to = 6> (size)"""
# As Phi-3 chooses its rotary angles.
_LIMIT = """ long = Greater (size, twenty)
    factor = If (long) <
        then_branch = a () => (float[1] p) { p = Constant <value_floats = [2.0]> () },
        else_branch = b () => (float[1] m) { m = Constant <value_floats = [0.5]> () }>
    scaled = Mul (q, factor)"""
_BRANCHES = """y = If (c) <then_branch = a () => (float[n,8] p) { p = Sin (x) },
    else_branch = b () => (float[n,8] m) { m = Neg (x) }> }"""
_TEXTS = {
    "dense": _X + "(y, z) { a = Gemm (x, w, bias)  y = Tanh (a)  z = Concat <axis = 0> (y, x, a) }",
    "state": "(float[n,8] x, float[n,8] s) => (y, t) { t = Add (s, x)  y = Mul (s, x) }",
    # The count of rows goes to the GPU, comes back as a size, and is an output itself.
    "shapes": _X
    + """(y, rows) { sizes = Shape (x)  rows = Gather (sizes, zero)  steps = Range (zero, rows, one)
        real = Cast <to = 1> (steps)  most = ReduceMax (real)  count = Cast <to = 7> (most)
        part = Slice (x, zeros, count)  scale = Cast <to = 1> (rows)  y = Mul (part, scale) }""",
    "sized": "(float[n,8] x, int64[2] to) => (y) { a = Sin (x)  y = Reshape (a, to) }",
    "branch by shape": _X + "(y) { size = Size (x)  c = Greater (size, twenty)" + _BRANCHES,
    "branch by data": _X
    + "(y) { sum = ReduceSum <keepdims = 0> (x)  c = Greater (sum, nought)"
    + _BRANCHES,
    "size by data": _X + "(y) { a = Relu (x)  y = NonZero (a) }",
    "on the CPU": "(float[n,8] x) => (y) { a = Sin (x)  b = Transpose (a)  c = MatMul (a, b)"
    "  y = Det (c) }",
    "random": _X + "(y) { noise = RandomUniformLike (x)  y = Add (x, noise) }",
    "mask": _DECODER.format(length="int64[b,m] mask", lengths=_FROM_MASK),
    "mask with a limit": _DECODER.format(
        length="int64[b,m] mask", lengths=_FROM_MASK + _LIMIT
    ).replace("(q, k, k,", "(scaled, k, k,"),
    "total": _DECODER.format(length="int32[b] last, int32 total", lengths=""),
}


def draw(seed: int, number: int) -> dict[str, Any]:
    numbers = np.random.default_rng(seed)
    known: dict[str, Any] = {"zero": 0, "one": 1, "twenty": 20, "zeros": [0], "ones": [1]}
    known |= {"nought": np.float32(0)}
    known |= {"w": numbers.random((8, 8), np.float32), "bias": numbers.random(8, np.float32)}
    models = {}
    for name, text in _TEXTS.items():
        inputs = {name for node in parse(text).graph.node for name in node.input}
        constants = {key: value for key, value in known.items() if key in inputs}
        models[name] = parse(text, **constants).SerializeToString()
    return {"models": models}
