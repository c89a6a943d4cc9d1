"""The tables of small_gpu.py. A figure that was not measured is left blank."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import networks

NOW, BEFORE = "now", "before"
Key = tuple[str, str, str]  # a part, a wheel, and a network or model if the part takes only one
Results = dict[Key, Any]


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return "" if math.isnan(cell) else f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:.3g}"

    lines = [[text(cell) for cell in row] for row in rows]
    if lines := [line for line in lines if any(line[1:])]:
        print(f"\n{title}\n")
        for line in (heads, ["---"] * len(heads), *lines):
            print("|", " | ".join(line), "|")


def _figure(
    results: Results, part: str, wheel: str, name: str, way: str, field: str = "milliseconds"
) -> float:
    timed = results.get((part, wheel, ""), {}).get((name, way))
    if timed and field == "launches":
        return float(sum(kernel.launches for kernel in timed.kernels))
    return float(getattr(timed, field, math.nan))


def _gains(title: str, heads: Sequence[str], pairs: dict[str, list[tuple[float, float]]]) -> None:
    """Each pair is a rival's time and ours."""
    rows = [
        [name, *(x for theirs, ours in each for x in (theirs, ours, theirs / ours))]
        for name, each in pairs.items()
    ]
    gains = [
        [theirs / ours for theirs, ours in column] for column in zip(*pairs.values(), strict=True)
    ]
    means = [x for each in gains for x in ("", "", math.prod(each) ** (1 / len(each)))]
    heads = ["Network", *(word for head in heads for word in (head, "Now", "Gain"))]
    table(title, heads, [*rows, ["Geometric mean", *means]])


def _speeds(results: Results) -> None:
    def both(part: str, name: str, *what: str) -> tuple[float, float]:
        return _figure(results, part, BEFORE, name, *what), _figure(results, part, NOW, name, *what)

    sliced, whole, others = {}, {}, []
    for name in networks.NAMES:
        half = both("slice", name, "fp16")
        sliced[name] = [
            both("slice", name, "fp32"),
            half,
            (results.get(("torch", NOW, name), math.nan), half[1]),
        ]
        whole[name] = [
            both("whole", name, *what) for what in (["fp32"], ["fp16"], ["fp32", "whole_run"])
        ]
        others.append(
            [
                name,
                *(
                    x
                    for field in ("launches", "difference")
                    for way in ("fp32", "fp16")
                    for x in both("slice", name, way, field)
                ),
            ]
        )
    _gains(
        "On the slice, in ms of the GPU's time",
        ["Plain fp32, before", "Best fp16, before", "`torch.compile`"],
        sliced,
    )
    heads = [
        f"{what}, {way}, {wheel}"
        for what in ("Launches", "Difference")
        for way in ("fp32", "fp16")
        for wheel in (BEFORE, NOW)
    ]
    table(
        "On the slice: launches, and the difference from the CPU provider",
        ["Network", *heads],
        others,
    )
    _gains(
        "On the whole GPU, in ms",
        ["Plain fp32, before", "Best fp16, before", "Plain fp32 from NumPy to NumPy, before"],
        whole,
    )


def _changes(results: Results) -> None:
    def of(part: str) -> list[tuple[str, Any]]:
        return [
            (f"{name}, {wheel}".strip(", "), x)
            for (each, wheel, name), x in sorted(results.items(), key=lambda item: item[0][::-1])
            if each == part
        ]

    table(
        "A plain session, above an empty CUDA context",
        ["Network", "First result, s", "Host, MB", "GPU, MB", "Both"],
        ([name, *x, x.host + x.gpu] for name, x in of("footprint")),
    )
    table(
        "YOLO11n for two cameras of different sizes, in ms a frame",
        ["Wheel", "In turn", "Repeated", "Ratio"],
        ([name, *x, x[0] / x[1]] for name, x in of("cameras")),
    )
    table(
        "Speech in a plain session, in ms",
        [
            "Model",
            "Lengths",
            "New",
            "Repeated",
            "Ratio",
            "Difference from the CPU",
            "Without TF32",
            "MB gained after each pass",
        ],
        (
            [
                name,
                x.lengths,
                x.new,
                x.again,
                x.new / x.again,
                x.difference,
                x.without_tf32,
                ", ".join(f"{size:.0f}" for size in x.megabytes),
            ]
            for name, x in of("speech")
        ),
    )


def show(results: Results, kernels: int) -> None:
    _speeds(results)
    _changes(results)
    for (name, way), timed in results.get(("slice", NOW, ""), {}).items():
        table(f"{name} in {way}", ["Kernel", "Launches", "ms"], timed.kernels[:kernels])
