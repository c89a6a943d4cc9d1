"""One folder for each model, GPU and set of options, with a list of the files that are whole.

ORT writes an engine in place and would load whatever it finds there. So a file counts only
once it has been sealed, after ORT has finished it, and anything else is removed before use.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping

from ..board.driver import Driver
from ..digest import sha256
from ..errors import Error
from .onnx_file import Model
from .settings import CALIBRATION_TABLE

FOLDER_VARIABLE = "ORT_JETSON_CACHE"
_SEAL = "entry.json"


def default_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(base, "ort-jetson"))


def model_hashes(source: Path | bytes, model: Model) -> list[str]:
    if isinstance(source, bytes):
        if model.external_data:
            raise Error("a model with external data must be given by its path, not as bytes")
        return [hashlib.sha256(source).hexdigest()]
    try:
        return [sha256(p) for p in (source, *(source.parent / n for n in _inside(model, source)))]
    except OSError as error:
        raise Error(
            f"{error.filename}, which holds the model's weights, cannot be read: "
            f"{error.strerror}\nCopy it along with {source.name}."
        ) from None


def _inside(model: Model, source: Path) -> list[str]:
    for name in model.external_data:
        path = source.parent / name
        if "\0" in name or os.path.isabs(name) or ".." in Path(name).parts or path.is_fifo():
            raise Error(f"{source} keeps weights in {name!r}, outside its folder; export it again")
    return model.external_data


def describe(
    model: list[str],
    versions: Mapping[str, object],
    gpu: Driver,
    providers: Mapping[str, Mapping[str, str]],
) -> dict[str, object]:
    """Everything that an engine depends on, and nothing that varies between runs."""
    options = {name: dict(values) for name, values in providers.items()}
    for values in options.values():
        values.pop("user_compute_stream", None)
        if values.get(CALIBRATION_TABLE):
            values[CALIBRATION_TABLE] = sha256(Path(values[CALIBRATION_TABLE]))
    # Every Orin is called "Orin" and is SM 87. The memory is rounded, as it varies with the kernel.
    memory = round((gpu.memory_bytes or 0) / 2**31) * 2
    device = {"name": gpu.name, "sm": gpu.sm, "multiprocessors": gpu.multiprocessors, "gib": memory}
    return {"model": model, "versions": dict(versions), "gpu": device, "options": options}


@dataclass(frozen=True)
class Entry:
    cache: Path
    key: Mapping[str, object]

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(json.dumps(self.key, sort_keys=True).encode()).hexdigest()
        return self.cache.absolute() / digest[:32]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second process waits for the first one's engine, and does not build its own."""
        self.folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def sweep(self) -> dict[str, int] | None:
        """Remove what is not sealed. Returns the node counts if all that was sealed is there."""
        try:
            seal = json.loads((self.folder / _SEAL).read_bytes())
            sizes, nodes = dict(seal["files"]), {str(k): int(n) for k, n in seal["nodes"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            sizes, nodes = {}, None
        found = self._sizes()
        if any(found.get(name) != size for name, size in sizes.items()):
            sizes, nodes = {}, None  # an engine and its profile are only good together
        for name in found.keys() - sizes.keys():
            (self.folder / name).unlink()
        return nodes

    def seal(self, nodes: Mapping[str, int]) -> None:
        sizes = self._sizes()
        text = json.dumps({"key": self.key, "files": sizes, "nodes": nodes}, sort_keys=True)
        with suppress(OSError):
            if (self.folder / _SEAL).read_text("utf-8", "replace") == text:
                return
        partial = self.folder / f"{_SEAL}.partial"
        partial.write_text(text, "utf-8")
        for path in (*(self.folder / name for name in sizes), partial):
            with path.open("rb") as file:
                os.fsync(file.fileno())  # boards are switched off at the wall
        partial.replace(self.folder / _SEAL)

    def discard(self) -> None:
        (self.folder / _SEAL).unlink(missing_ok=True)
        self.sweep()

    def _sizes(self) -> dict[str, int]:
        files = (p for p in self.folder.iterdir() if p.is_file() and not p.name.startswith(_SEAL))
        return {path.name: path.stat().st_size for path in files}
