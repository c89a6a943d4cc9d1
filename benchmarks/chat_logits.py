"""Holds the installed wheel to the logits that chat_models.py wrote, through examples/chat.py.

    python benchmarks/chat_logits.py [--device cpu] FOLDER/*

It needs the wheel and ort-jetson. It exits 1 if a model is wrong or leaves work on the CPU, or if
the GPU chooses other tokens than the CPU.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import chat

LENGTH, ROOM = 32, 48
# Of the largest logit. The models' weights lose nothing by quantising, so only the type counts.
# The GPU multiplies float32 as TF32, which has the digits of float16.
TOLERANCES = {"tensor(float)": 0.02, "tensor(float16)": 0.02, "tensor(bfloat16)": 0.06}

# Takes a decoder and two rows of tokens. Gives logits, and where they lie among those of the rows.
Trial = Callable[[chat.Decoder, Any], tuple[Any, Any]]


def in_steps(counts: list[int], in_place: bool = True) -> Trial:
    def trial(decoder: chat.Decoder, tokens: Any) -> tuple[Any, Any]:
        decoder.in_place = in_place
        decoder.restart()
        parts = np.split(tokens[:1], np.cumsum(counts), 1)[:-1]
        return np.concatenate([decoder.step(part)[0] for part in parts]), np.s_[0, : sum(counts)]

    return trial


def padded_batch(decoder: chat.Decoder, tokens: Any) -> tuple[Any, Any]:
    decoder.in_place = True
    decoder.restart(2)
    lengths, rows = np.array([12, 5]), np.arange(2)
    mask = np.arange(12) < lengths[:, None]
    logits, places = [decoder.step(tokens[:, :12] * mask, mask)[mask]], [np.nonzero(mask)]
    # Padding enters a recurrent state, so a hybrid model cannot go on from it.
    hybrid = any(name.endswith(".conv") for name in decoder.inputs)
    for later in range(0 if hybrid else 6):
        logits.append(decoder.step(tokens[rows, lengths + later, None])[:, 0])
        places.append((rows, lengths + later))
    return np.concatenate(logits), tuple(np.concatenate(places, 1))


# The models' sliding windows hold 8 tokens.
TRIALS = {
    "prompt": in_steps([LENGTH]),
    "later tokens": in_steps([5, *[1] * 8, 10, 2, 1]),
    "growing cache": in_steps([10, 1, 1, 3], in_place=False),
    "padded batch": padded_batch,
}


def decoder_of(folder: Path, device: str) -> chat.Decoder:
    return chat.Decoder(folder / "model.onnx", device, ROOM)


def left_on_the_cpu(model: Path) -> list[str]:
    command = [sys.executable, "-m", "ort_jetson.placement", str(model), "--gpu"]
    placed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return sorted({node["op"] for node in placed["cpu_nodes"] if node["reason"] != "shape"})


def same_tokens(decoder: chat.Decoder, folder: Path, prompt: list[int], tolerance: float) -> bool:
    """Whether the CPU would choose each token that the GPU does, but for a tie within rounding."""
    chosen = list(decoder.generate(prompt, 24, set()))
    logits = decoder_of(folder, "cpu").step([prompt + chosen])[0, len(prompt) - 1 : -1]
    behind = logits.max(1) - logits[np.arange(len(chosen)), chosen]
    return bool(behind.max() <= tolerance * np.abs(logits).max())


def check(folder: Path, device: str) -> bool:
    decoder, stored = decoder_of(folder, device), np.load(folder / "logits.npz")
    kind = decoder.inputs[decoder.caches[0]].type
    errors: dict[str, list[float]] = {"PyTorch": [], "the newest": []}
    for name, trial in TRIALS.items():
        logits, places = trial(decoder, stored["tokens"])
        wanted = {"PyTorch": stored["pytorch"][places], "the newest": stored.get(f"newest, {name}")}
        for source, want in wanted.items():
            if want is not None:
                errors[source].append(np.abs(logits - want).max() / np.abs(want).max())
    faults = [
        f"differs from {source}"
        for source, found in errors.items()
        if not all(error <= TOLERANCES[kind] for error in found)
    ]
    if device == "cuda":
        faults += [f"leaves {op} on the CPU" for op in left_on_the_cpu(folder / "model.onnx")]
        decoder.in_place, prompt = True, list(stored["tokens"][0, :5])
        if "bfloat" not in kind and not same_tokens(decoder, folder, prompt, TOLERANCES[kind]):
            faults.append("chooses other tokens than the CPU")
    shown = (f"{source} {' '.join(f'{e:.4f}' for e in found)}" for source, found in errors.items())
    print(f"{folder.name:18} {', '.join(faults) or 'ok'}: error against {'; '.join(shown)}")
    session: Any = decoder.session  # only our wheels have these methods
    if device == "cuda" and not session.get_run_counts()["replayed"]:
        print(f"  no step replayed: {session.get_replay_obstacle() or 'no shape returned'}")
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options, right = parser.parse_args(), 0
    for folder in options.folders:
        try:
            right += check(folder, options.device)
        except Exception as error:  # ORT's exceptions share no other base
            print(f"{folder.name:18} failed: {error}")
    print(f"{right} of {len(options.folders)} models are right.")
    sys.exit(right < len(options.folders))


if __name__ == "__main__":
    main()
