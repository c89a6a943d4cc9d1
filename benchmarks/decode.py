"""Time and memory of a chat model with a billion 4-bit weights, on an Orin-sized slice of the GPU.

    python benchmarks/decode.py

The model is laid out as onnxruntime-genai's builder lays out Llama 3.2 1B. Its weights are seeded,
so this says nothing of its answers. Each time is compared with a floor that is measured in the same
run: reading the weights once, or for a long prompt, cuBLAS's best rate in fp16. It needs the wheel,
onnx, a GPU with nothing else on it, and what gpu_slice.py needs.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gpu_slice
import numpy as np
import onnx
from gpu_slice import Slice, Work
from onnx import TensorProto, helper, numpy_helper
from turns import Turn

LAYERS, HIDDEN, INNER, WORDS = 16, 2048, 8192, 128256
HEADS, CACHED_HEADS, HEAD_SIZE, ROOM = 32, 8, 64, 1024
BLOCK, PROMPT = 32, 512
# Looking a token up costs the same in any table, so the inputs come from a short one.
INPUT_WORDS = 1000
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


class Model:
    """`count` is the number of its 4-bit weights, and `size` their bytes with their scales."""

    def __init__(self, folder: Path) -> None:
        self.path, self.count, self.size = folder / "chat.onnx", 0, 0
        self._numbers = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []
        self._layers()
        self._nodes[-1].output[0] = "logits"

        def cache(name: str, length: str) -> onnx.ValueInfoProto:
            shape: list[int | str] = [1, CACHED_HEADS, length, HEAD_SIZE]
            return helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape)

        inputs = [
            helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]),
            helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "total"]),
            *(cache(f"past.{name}", "past") for name in CACHES),
        ]
        outputs = [
            helper.make_tensor_value_info("logits", TensorProto.FLOAT16, [1, "tokens", WORDS]),
            *(cache(f"present.{name}", "present") for name in CACHES),
        ]
        graph = helper.make_graph(self._nodes, "chat", inputs, outputs, self._weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, self.path, save_as_external_data=True)
        self._weights.clear()

    def _weight(self, values: Any, dtype: type = np.float16) -> str:
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def _node(self, kind: str, *inputs: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        domain, _, operator = kind.rpartition(".")
        outputs = [f"value{len(self._nodes)}", *more]
        self._nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def _linear(self, x: str, depth: int, width: int) -> str:
        blocks = width, depth // BLOCK
        codes = self._numbers.integers(0, 256, (*blocks, BLOCK // 2), np.uint8)
        scales = np.full(blocks, 0.003, np.float16)
        self.count += depth * width
        self.size += codes.nbytes + scales.nbytes
        weights = self._weight(codes, np.uint8), self._weight(scales)
        sizes: dict[str, Any] = {"K": depth, "N": width, "bits": 4, "block_size": BLOCK}
        return self._node("com.microsoft.MatMulNBits", x, *weights, **sizes)

    def _normed(self, x: str, residual: str) -> tuple[str, str]:
        total, gains = f"sum{len(self._nodes)}", self._weight(np.ones(HIDDEN))
        kind = "com.microsoft.SkipSimplifiedLayerNormalization"
        return self._node(kind, x, residual, gains, more=("", "", total)), total

    def _lengths(self) -> tuple[str, str]:
        ones, one = self._weight([1], np.int64), self._weight(1, np.int64)
        last = self._node("Sub", self._node("ReduceSum", "attention_mask", ones, keepdims=0), ones)
        total = self._node("Gather", self._node("Shape", "attention_mask"), one)
        to = TensorProto.INT32
        return self._node("Cast", last, to=to), self._node("Cast", total, to=to)

    def _layers(self) -> str:
        angles = np.outer(np.arange(ROOM), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2))
        turns = self._weight(np.cos(angles)), self._weight(np.sin(angles))
        table = self._weight(self._numbers.standard_normal((INPUT_WORDS, HIDDEN)))
        last, total = self._lengths()
        residual = self._node("Gather", table, "input_ids")
        x = self._node("SimplifiedLayerNormalization", residual, self._weight(np.ones(HIDDEN)))
        for key, value in zip(CACHES[::2], CACHES[1::2], strict=True):
            x = self._node(
                "com.microsoft.GroupQueryAttention",
                self._linear(x, HIDDEN, (HEADS + 2 * CACHED_HEADS) * HEAD_SIZE),
                *("", "", f"past.{key}", f"past.{value}", last, total, *turns),
                more=(f"present.{key}", f"present.{value}"),
                num_heads=HEADS,
                kv_num_heads=CACHED_HEADS,
                do_rotary=1,
            )
            x, residual = self._normed(self._linear(x, HIDDEN, HIDDEN), residual)
            gate = self._linear(x, HIDDEN, INNER)
            gate = self._node("Mul", gate, self._node("Sigmoid", gate))
            x = self._node("Mul", gate, self._linear(x, HIDDEN, INNER))
            x, residual = self._normed(self._linear(x, INNER, HIDDEN), residual)
        return self._linear(x, HIDDEN, WORDS)


def _feed(tokens: int, total: int) -> dict[str, Any]:
    ids = np.random.default_rng(0).integers(0, INPUT_WORDS, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones((1, total), np.int64)}


def _ceilings(gpu: Slice) -> tuple[float, float]:
    """The slice's operations a millisecond in fp16, and the bytes that it reads in one."""
    import torch

    square = torch.randn(4096, 4096, device="cuda").half()
    long = torch.randn(1 << 27, device="cuda")
    torch.cuda.synchronize()
    operations = 2 * len(square) ** 3 / gpu.milliseconds(lambda: square @ square, 5)
    return operations, long.nbytes / gpu.milliseconds(long.sum, 5)


def _plain_loop(session: Any) -> float:
    """Milliseconds a token after the prompt, when `run` copies the caches out and back."""
    caches = [np.zeros((1, CACHED_HEADS, 0, HEAD_SIZE), np.float16)] * len(CACHES)
    times = []
    for step in range(25):
        feed = _feed(1 if step else PROMPT, PROMPT + step)
        feed |= {f"past.{name}": cache for name, cache in zip(CACHES, caches, strict=True)}
        start = time.perf_counter()
        _, *caches = session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[3:])


def _in_place(session: Any, tokens: int, total: int) -> Work:
    import onnxruntime

    binding = session.io_binding()
    for name, value in _feed(tokens, total).items():
        binding.bind_cpu_input(name, value)
    binding.bind_output(session.get_outputs()[0].name, "cuda")
    for name in CACHES:
        zeros = np.zeros((1, CACHED_HEADS, ROOM, HEAD_SIZE), np.float16)
        cache = onnxruntime.OrtValue.ortvalue_from_numpy(zeros, "cuda", 0)
        binding.bind_ortvalue_input(f"past.{name}", cache)
        binding.bind_ortvalue_output(f"present.{name}", cache)
    return partial(session.run_with_iobinding, binding)


def _report(gpu: Slice, model: Model, listed: int) -> str:
    import torch

    operations, read = _ceilings(gpu)
    free = torch.cuda.mem_get_info()[0]

    def memory(when: str) -> str:
        used = free - torch.cuda.mem_get_info()[0]
        return f"GPU memory {when}: {used / 1e6:.0f} MB, {used / model.size:.2f} times the weights"

    session = gpu.session(model.path)
    lines = [
        f"The GPU does {operations / 1e9:.0f} TFLOP/s and reads {read / 1e6:.0f} GB/s.",
        f"The weights take {model.size / 1e6:.0f} MB.",
        memory("once loaded"),
        f"A token in a plain loop of run(): {_plain_loop(session):.2f} ms",
        memory("after that loop and its prompt"),
    ]
    for title, tokens, total in (
        (f"A prompt of {PROMPT}", PROMPT, PROMPT),
        ("A prompt of 16", 16, 16),
        ("A token", 1, PROMPT + 1),
    ):
        work = _in_place(session, tokens, total)
        spent, kernels = gpu.milliseconds(work, 8), gpu.kernels(work)
        floor = max(model.size / read, 2 * tokens * model.count / operations)
        lines += [
            f"{title}, with the cache in place: {spent:.2f} ms, {spent / floor:.2f} times the "
            f"floor of {floor:.2f}. Its {sum(kernel.launches for kernel in kernels)} kernels take "
            f"{sum(kernel.milliseconds for kernel in kernels):.2f} ms.",
            *(f"  {ms:7.3f} ms {launches:4} {name}" for name, launches, ms in kernels[:listed]),
        ]
    return "\n".join(lines)


def job(folder: Path, sms: int, listed: int) -> Callable[[], str]:
    return partial(_report, Slice(sms), Model(folder), listed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--sms", type=int, default=gpu_slice.ORIN_NANO, help="0 for all (default: %(default)s)")
    add("--kernels", type=int, default=4, metavar="N", help="list the N longest of each run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = gpu_slice.environment(folder, options.sms) if options.sms else None
        turn = Turn(partial(job, folder, options.sms, options.kernels), environment=environment)
        turn.wait(time.monotonic() + 600)
        report = turn.measure()
    print(report or turn.failure, file=sys.stdout if report else sys.stderr)
    return int(not report)


if __name__ == "__main__":
    sys.exit(main())
