"""A way to run a model, and the cache entry in which `tune` keeps the best ones."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Sequence

from ..engines import notes
from ..runtime.api import CUDNN_ENTRY
from ..wheels.manifest import CUDA, TENSORRT
from .loader import Loader

PINNED, MAPPED = "pinned", "mapped"
_BUFFERS = ("", PINNED, MAPPED, "pageable")  # a stored plan with the last gets pinned ones
CUDNN, FUSED_BIAS = "cuDNN", "fused bias"
NO_GRAPH, COPIED = "no graph", "copied buffers"
# The options of the CUDA provider that a plan can have, under the words that a table shows.
OPTIONS = {
    "channels-last": {"prefer_nhwc": "1"},
    CUDNN: {},  # it is an entry of the session's options
    "heuristic search": {"cudnn_conv_algo_search": "HEURISTIC"},
    FUSED_BIAS: {"fuse_conv_bias": "1"},
    NO_GRAPH: {"replay": "off"},
    COPIED: {"replay": "copied"},
    "small arena": {
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_use_max_workspace": "0",
    },
}
_FOLDER, _RECORD = "tuned", "plans.json"
_CHECKS = 1  # rises when `tune` learns to refuse a copy that it used to store


@dataclass(frozen=True)
class Plan:
    provider: str = CUDA
    switches: list[str] = field(default_factory=list)  # keys of OPTIONS
    half: str = ""  # the path of a copy of the model in half precision
    buffers: str = ""  # the kind of memory of the helper's own CUDA graph, if there is one
    shapes: dict[str, list[int]] = field(default_factory=dict)  # of the graph's inputs
    fp16: bool = False  # whether half precision was allowed, which TensorRT then uses

    @property
    def options(self) -> dict[str, str]:
        return {key: value for name in self.switches for key, value in OPTIONS[name].items()}

    @property
    def config(self) -> dict[str, str]:
        return dict([CUDNN_ENTRY] if CUDNN in self.switches else [])

    @property
    def providers(self) -> list[str]:
        return list(dict.fromkeys([self.provider, CUDA]))

    @property
    def halved(self) -> bool:
        return bool(self.half) or (self.fp16 and self.provider == TENSORRT)

    def __str__(self) -> str:
        words = ["TensorRT" if self.provider == TENSORRT else "CUDA"]
        words += [f"graph ({self.buffers})"] if self.buffers else []
        words += ["fp16"] if self.halved else []
        return ", ".join([*words, *self.switches])


class Store:
    """The entry for one model, build of ORT and GPU. Tuning with fp16 has an entry of its own."""

    def __init__(self, loader: Loader, fp16: bool) -> None:
        key = loader.key({})
        self._loader = loader
        self._key = {name: key[name] for name in ("model", "gpu")}
        self._key.update(build=key["versions"]["build"], fp16=fp16)
        self.folder = loader.notes.cache / _FOLDER / notes.digest_of(self._key)

    @property
    def judged(self) -> bool:
        """Whether its half-precision copy passed today's checks when it was stored."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return bool(json.loads((self.folder / _RECORD).read_bytes())["checks"] >= _CHECKS)
        return False

    @staticmethod
    def any_in(loader: Loader) -> bool:
        """Quick, where making a key may have to hash the model."""
        return os.path.isdir(loader.notes.cache / _FOLDER)

    def read(self) -> list[Plan]:
        """Best first. An entry that is damaged, or was made for other weights, has none."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.folder / _RECORD).read_bytes())
            plans = [Plan(**plan) for plan in record["plans"]]
            plans = [replace(p, half=p.half and str(self.folder / p.half)) for p in plans]
            if all(map(_known, plans)) and record["hashes"] == self._hashes(plans):
                return plans
        return []

    def write(self, plans: Sequence[Plan]) -> None:
        """A half-precision copy moves into the entry."""
        hashes = self._hashes(plans)
        self._loader.fingerprint.check()
        self.folder.mkdir(parents=True, exist_ok=True)
        for half in self.folder.glob("*.onnx"):
            half.unlink()
        for half in {Path(plan.half) for plan in plans if plan.half}:
            half.replace(self.folder / half.name)
        listed = [asdict(replace(plan, half=os.path.basename(plan.half))) for plan in plans]
        record = {"key": self._key, "hashes": hashes, "plans": listed, "checks": _CHECKS}
        notes.replace(self.folder / _RECORD, json.dumps(record, indent=2).encode())

    def _hashes(self, plans: Sequence[Plan]) -> list[str]:
        """Of the files that the key leaves out: external weights, and the copy."""
        halves = [Path(plan.half) for plan in plans if plan.half]
        return list(map(self._loader.notes.sha256, [*self._loader.files[1:], *halves]))


def _known(plan: Plan) -> bool:
    """A later ort-jetson may share the cache."""
    return set(plan.switches) <= OPTIONS.keys() and plan.buffers in _BUFFERS
