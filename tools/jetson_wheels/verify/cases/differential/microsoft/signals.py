"""Linear algebra, transforms and paths."""

import numpy as np

from ..draw import BFLOATS, FLOATS, HALVES, Draw, code_of, ints, microsoft, wide
from ..fourier import as_complex, as_pairs
from ..matrices import sizes


@microsoft("FusedMatMul", BFLOATS, 3)
@microsoft("TransposeMatMul", BFLOATS)
def fused_matmul(d: Draw) -> None:
    (m, k, n), batch = sizes(d, 3), d.several(d.between(0, 2), 1, 3)
    moves = bool(batch) and d.operator == "FusedMatMul" and d.chance(0.4)
    a = d.values([*(batch if moves else d.narrower(batch)), m, k])
    b = d.values([*(batch if moves else d.narrower(batch)), k, n], max(k, 1) ** -0.5)
    alpha, given = d.pick(None, 0.5, -2.0), []
    attributes: dict[str, int | None] = {}
    for name, x in (("A", a), ("B", b)):
        flip, move = d.flag(), d.flag() if moves else None
        flipped = np.swapaxes(x, -1, -2) if flip else x
        given.append(np.moveaxis(flipped, -2, 0) if move else flipped)
        attributes |= {f"trans{name}": flip, f"transBatch{name}": move}
    d.node(*given, alpha=alpha, **attributes)
    d.answer, d.slack = [np.matmul(*wide(a, b)) * (alpha or 1)], 2


@microsoft("GemmFloat8", HALVES)
def gemm(d: Draw) -> None:
    """Without float8, which only the newest of the targets' GPUs multiply."""
    (m, k, n), flip_a, flip_b = (d.pick(8, 16, 32) for _ in "mkn"), d.flag(), d.flag()
    a, b, alpha = d.values([m, k]), d.values([k, n], k**-0.5), d.pick(1.0, 0.5)
    given = a.T if flip_a else a, b.T if flip_b else b
    d.node(*given, transA=flip_a, transB=flip_b, alpha=alpha, dtype=code_of(d.dtype))
    # It always multiplies fp32 as TF32.
    d.answer, d.margin, d.slack, d.widens = [np.matmul(*wide(a, b)) * alpha], 4e-3, 2, False


@microsoft("Inverse", FLOATS)
def inverse(d: Draw) -> None:
    size = d.between(1, 6)
    x = d.values([*d.several(d.between(0, 2), 1, 3), size, size], 0.3)
    x = (x + 2 * np.eye(size)[d.sample(size, size)]).astype(d.dtype)
    d.node(x)
    d.answer, d.slack = [np.linalg.inv(*wide(x))], 4


@microsoft("ComplexMul ComplexMulConj", HALVES)
def complex_product(d: Draw) -> None:
    shape = d.shape(1, 3, empty=0)
    a, b = d.values([*shape, 2]), d.values([*d.pick(shape, d.narrower(shape)), 2])
    d.node(a, b)
    other = as_complex(b).conj() if "Conj" in d.operator else as_complex(b)
    d.answer, d.scale = [as_pairs(as_complex(a) * other)], 4


@microsoft("Rfft Irfft", FLOATS)
def fourier(d: Draw) -> None:
    rank = d.between(1, 3)
    lengths = [d.pick(2, 4, 6, 8, 10) for _ in range(rank)]
    x, axes = d.values([*d.several(d.between(0, 2), 1, 3), *lengths]), tuple(range(-rank, 0))
    spectrum = as_pairs(np.fft.rfftn(wide(x)[0], axes=axes))
    given, d.answer = (x, [spectrum]) if d.operator == "Rfft" else (spectrum.astype(d.dtype), [x])
    d.node(given, signal_ndim=rank, onesided=1, normalized=0)
    d.slack, d.scale = 3, float(np.prod(lengths)) ** 0.5 if d.operator == "Rfft" else 1


@microsoft("DynamicTimeWarping", "float32")
def warping(d: Draw) -> None:
    costs = d.uniform(d.several(2, 1, 12), 0, 1)
    d.node(costs if d.chance() else costs[None])
    best: dict[tuple[int, ...], tuple[float, list[tuple[int, ...]]]] = {(-1, -1): (0, [])}
    for row, column in np.ndindex(costs.shape):
        before = (row - 1, column - 1), (row - 1, column), (row, column - 1)
        total, path = min(best[place] for place in before if place in best)
        best[row, column] = total + costs[row, column], [*path, (row, column)]
    d.answer = [ints(best[row, column][1], np.int32).T]


@microsoft("NGramRepeatBlock", "float32")
def repeats(d: Draw) -> None:
    size, batch = d.between(1, 3), d.between(1, 3)
    words, scores = d.uniform([batch, d.between(size, 12)], 0, 2, np.int64), d.values([batch, 5])
    d.node(words, scores, ngram_size=size)
    blocked = scores.copy()
    for row, said in enumerate(words.tolist()):
        for start in range(len(said) - size + 1):
            if said[start : start + size - 1] == said[len(said) - size + 1 :]:
                blocked[row, said[start + size - 1]] = -np.inf
    d.answer = [blocked]
