"""The few facts that we need from an ONNX file, read from its protobuf without `onnx`.

The field numbers are those of onnx.proto.
"""

from __future__ import annotations

import mmap
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Union

from ..errors import Error

_Bytes = Union[bytes, mmap.mmap]
_MAX_DEPTH = 100  # protobuf's own limit
# For each kind of message, the fields that can lead to a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}


@dataclass(frozen=True)
class Model:
    ir_version: int | None = None
    opsets: dict[str, int] = field(default_factory=dict)  # by domain; ONNX's own is "ai.onnx"
    inputs: dict[str, list[int | None]] = field(default_factory=dict)  # None: a dynamic size
    external_data: list[str] = field(default_factory=list)


def read(model: Path | bytes) -> Model:
    name = model if isinstance(model, Path) else "the model"
    if isinstance(model, Path) and not os.path.isfile(model):
        raise Error(f"{model} is not a file; give the path of an .onnx model")
    try:
        with ExitStack() as stack:
            data: _Bytes
            if isinstance(model, Path):
                file = stack.enter_context(model.open("rb"))
                data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            else:
                data = model
            if data[:23] == b"version https://git-lfs":
                raise Error(f"{name} is a Git LFS pointer, not the model; run `git lfs pull`")
            if data[4:8] == b"ORTM":  # ORT's own format, which holds its weights
                return Model()
            return _model(_Message(data, 0, len(data)))
    except OSError as error:
        raise Error(f"{name} cannot be read: {error.strerror}") from None
    except (ValueError, IndexError):
        raise Error(
            f"{name} is not an ONNX model, or is cut short; export or copy it again"
        ) from None


@dataclass(frozen=True)
class _Message:
    data: _Bytes
    start: int
    end: int

    def fields(self) -> Iterator[tuple[int, int | _Message]]:
        position = self.start
        while position < self.end:
            key, position = self._varint(position)
            if key & 7 == 0:
                value, position = self._varint(position)
                yield key >> 3, value
                continue
            if key & 7 not in (1, 2, 5):
                raise ValueError("unknown wire type")
            size, position = self._varint(position) if key & 7 == 2 else (9 - (key & 7), position)
            if position + size > self.end:
                raise ValueError("a field ends after its message")
            yield key >> 3, _Message(self.data, position, position + size)
            position += size

    def messages(self, *path: int) -> list[_Message]:
        found = [v for number, v in self.fields() if number == path[0] and isinstance(v, _Message)]
        return [m for parent in found for m in parent.messages(*path[1:])] if path[1:] else found

    def integer(self, number: int) -> int | None:
        return next((v for n, v in self.fields() if n == number and isinstance(v, int)), None)

    def text(self, number: int) -> str:
        return "".join(m.data[m.start : m.end].decode() for m in self.messages(number)[-1:])

    def _varint(self, position: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self.data[position : min(position + 10, self.end)]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise ValueError("a number has no end")


def _model(model: _Message) -> Model:
    ir_version = model.integer(1)
    if ir_version is None or not model.messages(7):
        raise ValueError("no IR version or graph")
    weights = {tensor.text(8) for tensor in model.messages(7, 5)}
    return Model(
        ir_version,
        {opset.text(1) or "ai.onnx": opset.integer(2) or 0 for opset in model.messages(8)},
        {
            value.text(1): [_size(dimension) for dimension in value.messages(2, 1, 2, 1)]
            for value in model.messages(7, 11)
            if value.text(1) not in weights
        },
        sorted(set(_external_data(model, "model", 0))),
    )


def _size(dimension: _Message) -> int | None:
    size = dimension.integer(1)
    return size if size is not None and size < 1 << 63 else None  # some exporters write -1


def _external_data(message: _Message, kind: str, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if kind == "tensor":
        if message.integer(14) == 1:
            yield from (e.text(2) for e in message.messages(13) if e.text(1) == "location")
        return
    for number, value in message.fields():
        if number in _CHILDREN[kind] and isinstance(value, _Message):
            yield from _external_data(value, _CHILDREN[kind][number], depth + 1)
