"""Chats with a language model, whose cache stays in place on the GPU.

    pip install transformers jinja2
    python examples/chat.py FOLDER/model.onnx ["A question"]

The model's folder, or the one above it, must hold tokenizer.json and the chat template.
"""

from __future__ import annotations

import argparse
import json
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

# ONNX's number for each type of cache, and a NumPy type of the same size.
TYPES = {
    "tensor(float)": (1, np.float32),
    "tensor(float16)": (10, np.float16),
    "tensor(bfloat16)": (16, np.uint16),
}
# A long prompt goes in by parts, because each of its tokens gets a logit for every word.
PART = 256


def beside(model: Path, name: str) -> Path | None:
    files = (folder / name for folder in list(model.absolute().parents)[:2])
    return next(filter(Path.is_file, files), None)


def settings(model: Path, name: str) -> Any:
    file = beside(model, name)
    return json.loads(file.read_bytes()) if file else {}


class Decoder:
    """Runs a model step by step. Each cache is one buffer, bound as both input and output."""

    def __init__(self, model: Path, device: str, room: int) -> None:
        provider = f"{device.upper()}ExecutionProvider"
        options = ort.SessionOptions()
        options.log_severity_level = 3  # or it warns that the CPU computes the mask's length
        self.session = ort.InferenceSession(model, options, providers=[provider])
        if self.session.get_providers()[0] != provider:
            raise RuntimeError(f"{provider} did not start. Run `ort-jetson doctor`.")
        self.device, self.room = device, room
        self.inputs = {each.name: each for each in self.session.get_inputs()}
        self.layout = settings(model, "genai_config.json").get("model", {}).get("decoder", {})
        # Only this operator appends in place. With another, each step makes a longer cache.
        with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as graph:
            self.in_place = graph.find(b"GroupQueryAttention") >= 0
        self.restart()

    def size(self, axis: int | str, batch: int) -> int:
        if isinstance(axis, int):
            return axis
        if "sliding" in axis:
            return int(self.layout["sliding_window"]["window_size"])
        if axis == "kv_cache_dim":
            return int(self.layout["head_size"])
        return batch if "batch" in axis else self.room * self.in_place

    def restart(self, batch: int = 1) -> None:
        self.binding = self.session.io_binding()
        self.mask = np.zeros((batch, 0), np.int64)
        self.binding.bind_output("logits")
        self.caches = [name for name in self.inputs if name.startswith("past")]
        for name in self.caches:
            kind, like = TYPES[self.inputs[name].type]
            shape = [self.size(axis, batch) for axis in self.inputs[name].shape]
            cache = ort.OrtValue.ortvalue_from_shape_and_type(shape, kind, self.device)
            cache.update_inplace(np.zeros(shape, like))
            self.binding.bind_ortvalue_input(name, cache)
            if self.in_place:
                self.binding.bind_ortvalue_output(self.present(name), cache)

    @staticmethod
    def present(past: str) -> str:
        return past.replace("past_key_values", "past").replace("past", "present")

    def step(self, tokens: Any, mask: Any = None) -> Any:
        """The logits after each of `tokens`, which is [batch, count]. `mask` is 0 for padding."""
        tokens = np.array(tokens, np.int64)
        if self.mask.shape[1] + tokens.shape[1] > self.room:
            raise ValueError(f"The text has outgrown its {self.room} tokens. Raise --room.")
        if "position_ids" in self.inputs:
            positions = self.mask.sum(1, keepdims=True) + np.arange(tokens.shape[1])
            if len(self.inputs["position_ids"].shape) == 3:  # an image's time, row and column
                positions = np.stack([positions] * 3)
            self.binding.bind_cpu_input("position_ids", positions)
        self.mask = np.concatenate([self.mask, np.ones_like(tokens) if mask is None else mask], 1)
        self.binding.bind_cpu_input("input_ids", tokens)
        self.binding.bind_cpu_input("attention_mask", self.mask)
        self.binding.bind_output("logits")
        for name in [] if self.in_place else self.caches:
            self.binding.bind_output(self.present(name), self.device)
        self.session.run_with_iobinding(self.binding)
        # Unlike get_outputs(), this makes no Python object for each of the caches.
        outputs = self.binding.get_outputs_as_ortvaluevector()
        for index, name in enumerate([] if self.in_place else self.caches, 1):
            self.binding.bind_ortvalue_input(name, ort.OrtValue(outputs[index]))
        return outputs[0].numpy()

    def generate(self, prompt: list[int], most: int, ends: set[int]) -> Iterator[int]:
        """Yields the likeliest token each time."""
        self.restart()
        for start in range(0, len(prompt), PART):
            logits = self.step([prompt[start : start + PART]])
        for _ in range(most):
            token = int(logits[0, -1].astype(np.float32).argmax())
            if token in ends:
                return
            yield token
            logits = self.step([[token]])


def chat(model: Path, questions: Any, device: str, room: int, most: int) -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # or it says that PyTorch is missing
    import transformers

    file = beside(model, "tokenizer.json")
    if not file:
        raise ValueError(f"Put the model's tokenizer.json and chat template beside {model}.")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(file.parent)
    ends = {tokenizer.eos_token_id}
    for stated in (
        settings(model, "generation_config.json"),
        settings(model, "genai_config.json").get("model", {}),
    ):
        ends.update(np.ravel(stated.get("eos_token_id", [])))

    decoder, messages = Decoder(model, device, room), []
    for question in questions:
        messages.append({"role": "user", "content": question.strip()})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        printer, answer = transformers.TextStreamer(tokenizer, skip_special_tokens=True), []
        for token in decoder.generate(prompt, most, ends):
            printer.put(np.array([token]))
            answer.append(token)
        printer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})


def main() -> None:
    parser = argparse.ArgumentParser(description="Chats with a language model.")
    parser.add_argument("model", type=Path, help="the .onnx file")
    parser.add_argument("question", nargs="?", help="without one, each line of input is a question")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--room", type=int, default=2048, help="the tokens that the cache holds")
    parser.add_argument("--most", type=int, default=256, help="the most tokens in an answer")
    options = parser.parse_args()
    if not options.model.is_file():
        parser.error(f"{options.model} is not a file. Name the model's .onnx file.")
    lines = [options.question] if options.question else sys.stdin
    try:
        chat(options.model, filter(str.strip, lines), options.device, options.room, options.most)
    except Exception as error:  # ORT's exceptions share no other base
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
