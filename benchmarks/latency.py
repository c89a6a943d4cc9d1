"""Latency at batch 1 on this machine's GPU: the installed ONNX Runtime beside PyTorch eager.

    python benchmarks/latency.py

It needs the wheel, ort-jetson, onnx, torch and torchvision. Both sides run the same weights from
a NumPy array to a NumPy array, each in a new process, so a first run includes its library loads.
"""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

NETWORKS = {"ResNet-50": (1, 3, 224, 224), "BERT-base encoder": (1, 128, 768)}
PRECISIONS = ("float32", "float16")
HEADS = 12
RUNS = 300


def encoder() -> Any:
    import torch
    from torch import nn

    class Attention(torch.autograd.Function):  # type: ignore[misc]
        """Each side's own fused attention."""

        @staticmethod
        def forward(context: Any, x: Any, weight: Any, bias: Any) -> Any:
            qkv = torch.addmm(bias, x[0], weight).view(1, -1, 3, HEADS, 64).permute(2, 0, 3, 1, 4)
            return nn.functional.scaled_dot_product_attention(*qkv).transpose(1, 2).flatten(2)

        @staticmethod
        def symbolic(graph: Any, x: Any, weight: Any, bias: Any) -> Any:
            fused = graph.op("com.microsoft::Attention", x, weight, bias, num_heads_i=HEADS)
            return fused.setType(x.type())

    class Layer(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.weight = nn.Parameter(torch.randn(768, 3 * 768) / 768**0.5)
            self.bias = nn.Parameter(torch.randn(3 * 768) / 10)
            self.out = nn.Linear(768, 768)
            self.first, self.second = nn.LayerNorm(768), nn.LayerNorm(768)
            self.dense = nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768))

        def forward(self, x: Any) -> Any:
            # PyTorch would pay for the wrapper, which only the export needs.
            inputs = x, self.weight, self.bias
            exporting = torch.jit.is_tracing()
            mixed = Attention.apply(*inputs) if exporting else Attention.forward(None, *inputs)
            x = self.first(x + self.out(mixed))
            return self.second(x + self.dense(x))

    return nn.Sequential(*(Layer() for _ in range(12)))


def module(network: str, precision: str) -> Any:
    import torch
    import torchvision

    torch.manual_seed(0)
    built = torchvision.models.resnet50() if network == "ResNet-50" else encoder()
    return built.eval().to("cuda", getattr(torch, precision))


def sample(network: str, precision: str) -> Any:
    return np.random.default_rng(0).normal(size=NETWORKS[network]).astype(precision)


def timed(run: Callable[[], Any]) -> tuple[float, float, Any]:
    """The first run and the median steady run in ms, and the output."""
    start = time.perf_counter()
    output = run()
    first = time.perf_counter() - start
    steady = timeit.repeat(run, number=1, repeat=RUNS + 30)[30:]
    return first * 1e3, statistics.median(steady) * 1e3, output.astype(np.float32)


def with_pytorch(network: str, precision: str, path: Path) -> tuple[float, float, Any]:
    """Also writes the model for ONNX Runtime."""
    import torch

    model, x = module(network, precision), torch.from_numpy(sample(network, precision))
    # ONNX Runtime's defaults: TF32, and a search for each convolution's algorithm.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    with torch.inference_mode():
        result = timed(lambda: model(x.cuda()).cpu().numpy())
    torch.onnx.export(model, (x.cuda(),), path, input_names=["x"], opset_version=17, dynamo=False)
    return result


def with_onnxruntime(network: str, precision: str, path: Path) -> tuple[float, float, Any]:
    import ort_jetson

    session, x = ort_jetson.session(path, providers=["cuda"]), sample(network, precision)
    return timed(lambda: session.run(None, {"x": x})[0])


def main() -> None:
    print("| Network | Type | First, PyTorch | First, ORT | Steady, PyTorch | Steady, ORT | Gain |")
    print("|---|---|---|---|---|---|---|")
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        for network in NETWORKS:
            for precision in PRECISIONS:
                job = network, precision, Path(folder, "model.onnx")
                theirs, ours = fresh.apply(with_pytorch, job), fresh.apply(with_onnxruntime, job)
                error = np.abs(ours[2] - theirs[2]).max() / np.abs(theirs[2]).max()
                if not error < 0.02:
                    raise SystemExit(f"{network} in {precision}: the outputs differ by {error:.1%}")
                print(
                    f"| {network} | {precision} | {theirs[0]:.0f} ms | {ours[0]:.0f} ms "
                    f"| {theirs[1]:.2f} ms | {ours[1]:.2f} ms | {theirs[1] / ours[1]:.1f}x |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
