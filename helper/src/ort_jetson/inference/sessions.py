"""`ort_jetson.session()`: an InferenceSession that is on the GPU, or an error that says why not."""

from __future__ import annotations

import os
import platform
import warnings
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

from .. import invocation
from ..board import driver
from ..board.libraries import Libraries
from ..board.rootfs import RootFS
from ..errors import Error, ProviderError
from ..manifest import CPU, TENSORRT
from ..placement import log as placement
from . import engine_cache, onnx_file, runtime
from .engine_cache import Entry
from .settings import Settings, provider_name


def session(
    model: str | os.PathLike[str] | bytes,
    *,
    fp16: bool = False,
    int8: bool = False,
    dla_core: int | None = None,
    shapes: Mapping[str, Sequence[Any]] | None = None,
    cache: str | os.PathLike[str] | None = None,
    provider_options: Mapping[str, object] | None = None,
    providers: Sequence[str] = ("tensorrt", "cuda"),
    require: str | None = None,
    allow_cpu: bool = False,
    session_options: Any = None,
) -> Any:
    """Return an `onnxruntime.InferenceSession` on the best of `providers` that works.

    Raises `ProviderError` if the model would run on the CPU alone, unless `allow_cpu`, or if
    `require` ("tensorrt" or "cuda") would take none of its nodes. The other options are those
    of `ort-jetson warmup`, and find the engine that it built.
    """
    folder = None if cache is None else os.fspath(cache)
    settings = Settings(fp16, int8, dla_core, shapes or {}, provider_options or {}, folder)
    loader = Loader(model if isinstance(model, bytes) else Path(model), settings, session_options)
    names = map(provider_name, [providers] if isinstance(providers, str) else providers)
    wanted = [name for name in dict.fromkeys(names) if name != CPU]
    required = {provider_name(require)} if require else set()
    required |= {TENSORRT} if settings.needs_tensorrt else set()
    if unlisted := required - {*wanted, CPU}:
        raise Error(f"{unlisted.pop()} is required, but is not among `providers`")
    failures = []
    for index, provider in enumerate(wanted):
        try:
            loaded = loader.load(wanted[index:], required)
        except ProviderError as error:
            if provider in required:
                raise ProviderError(_with_advice(str(error), model)) from error
            if provider in loader.available or wanted[-1] == provider:
                failures.append(str(error))
            continue
        if loaded.nodes.get(TENSORRT) and (dynamic := settings.unshaped(loader.model)):
            failures.append(
                f"{', '.join(dynamic)} has no fixed shape, so TensorRT will spend minutes on an "
                "engine whenever it meets a new size; pass `shapes`"
            )
        if fp16 and provider != TENSORRT:
            failures.append("fp16 has no effect without TensorRT; convert the model itself")
        for failure in failures:
            warnings.warn(failure, RuntimeWarning, stacklevel=2)
        return loaded.session
    if not allow_cpu or required - {CPU}:
        reasons = "".join(f"\n  {failure}" for failure in failures)
        raise ProviderError(_with_advice(f"the model would run on the CPU alone:{reasons}", model))
    return loader.load([]).session


@dataclass(frozen=True)
class Loaded:
    session: Any
    nodes: dict[str, int]
    entry: Entry | None = None  # if it holds engines
    cached: bool = False

    def seal(self) -> None:
        """Keep the engines that TensorRT has built since the session was made."""
        if self.entry:
            _seal(self.entry, self.nodes)


class Loader:
    def __init__(self, source: Path | bytes, settings: Settings, options: Any = None) -> None:
        self.model = onnx_file.read(source)
        settings.check(self.model)
        self._source, self._settings = source, settings
        self._hashes = engine_cache.model_hashes(source, self.model)
        self._ort = runtime.load()
        self._options = runtime.session_options(self._ort, options)
        self.available: list[str] = self._ort.get_available_providers()

    def load(self, providers: Sequence[str], required: set[str] | None = None) -> Loaded:
        """A session in which the first of `providers` is alive, and the GPU has nodes."""
        if not providers:
            return Loaded(self._create({})[0], {})
        first = providers[0]
        if first not in self.available:
            raise ProviderError(f"this onnxruntime was built without {first}")
        chain = {
            name: self._settings.provider_options(name, self.model)
            for name in providers
            if name in self.available
        }
        entry = self._entry(chain)
        if TENSORRT in chain:
            chain[TENSORRT].update(
                trt_engine_cache_enable="True", trt_engine_cache_path=str(entry.folder)
            )
        loaded = self._through_cache(chain, entry)
        idle = [p for p in required or () if p != CPU and not loaded.nodes.get(p)]
        if loaded.nodes and (idle or list(loaded.nodes) == [CPU]):
            raise ProviderError(f"{(idle or [first])[0]} takes none of the model's nodes")
        if loaded.entry:
            weakref.finalize(loaded.session, _seal, loaded.entry, loaded.nodes)
        return loaded

    def _through_cache(self, chain: dict[str, dict[str, str]], entry: Entry) -> Loaded:
        engines = entry if TENSORRT in chain else None
        with ExitStack() as stack:
            try:
                stack.enter_context(entry.locked())
                nodes = entry.sweep()
                if nodes is not None:
                    try:
                        session = self._create(chain)[0]
                    except ProviderError as error:
                        # A full disk cuts an engine short without a word from ORT.
                        if "deserialize" not in str(error):
                            raise
                        entry.discard()
                    else:
                        with suppress(OSError):  # a warmed-up cache may be mounted read-only
                            entry.seal(nodes)
                        return Loaded(session, nodes, engines, cached=True)
                if not os.access(entry.folder, os.W_OK):
                    raise PermissionError(f"{entry.folder} is not writable")
                nodes = self._survey(chain)
                entry.seal(nodes)
            except OSError as error:
                if engines:
                    raise Error(
                        f"the engine cache cannot be written: {error}\n"
                        f"Name a folder that can, with `cache` or {engine_cache.FOLDER_VARIABLE}."
                    ) from error
                nodes = self._survey(chain)
            return Loaded(self._create(chain)[0], nodes, engines)

    def _survey(self, chain: dict[str, dict[str, str]]) -> dict[str, int]:
        """Build the engines and learn where the nodes go, in a session too talkative to keep."""
        level, self._options.log_severity_level = self._options.log_severity_level, 0
        try:
            log = self._create(chain)[1]
        finally:
            self._options.log_severity_level = level
        if "Try to use DLA core" in log:  # ORT would go on with the GPU, or with core 0
            raise ProviderError(
                f"this module has no DLA core {self._settings.dla_core} (an Orin Nano has none)"
            )
        return placement.parse(log).nodes

    def _create(self, chain: dict[str, dict[str, str]]) -> tuple[Any, str]:
        source = self._source if isinstance(self._source, bytes) else str(self._source)
        session, failure = None, None
        with runtime.captured() as log:
            try:
                session = self._ort.InferenceSession(source, self._options, [*chain.items(), CPU])
            except Exception as error:  # ORT's exceptions share no other base
                failure = error
        first = next(iter(chain), CPU)
        if session is not None and first in session.get_providers():
            session.disable_fallback()  # or a failed run would move it to the CPU for good
            return session, log.getvalue()
        reasons = runtime.complaints(log.getvalue()) + ([str(failure)] if failure else [])
        reason = "; ".join(reasons) or "no reason given"
        if failure and (first == CPU or "Load model from" in str(failure)):
            raise Error(_with_advice(f"the model does not load: {failure}", source)) from failure
        raise ProviderError(f"{first} failed to start: {reason}") from failure

    def _entry(self, chain: Mapping[str, Mapping[str, str]]) -> Entry:
        device = str(self._settings.options.get("device_id", 0))
        if not device.isdecimal():
            raise Error(f"device_id must be a number, not {device!r}")
        versions = {
            "onnxruntime": self._ort.__version__,
            "tensorrt": _tensorrt_version() if TENSORRT in chain else None,
            "optimization": int(self._options.graph_optimization_level),
        }
        key = engine_cache.describe(self._hashes, versions, driver.query(int(device)), chain)
        cache = self._settings.cache
        return Entry(Path(cache).expanduser() if cache else engine_cache.default_folder(), key)


def _tensorrt_version() -> str:
    """With the library's size, since NVIDIA's Python packages name the file by major only."""
    libraries = Libraries(RootFS(), platform.machine())
    paths = (libraries.find(soname) or "" for soname in libraries.sonames("libnvinfer"))
    return ", ".join(f"{Path(path).resolve().name} {os.path.getsize(path)}" for path in paths)


def _seal(entry: Entry, nodes: Mapping[str, int]) -> None:
    with suppress(OSError), entry.locked():
        entry.seal(nodes)


def _with_advice(message: str, model: object) -> str:
    path = [] if isinstance(model, bytes) else [str(model)]
    return f"{message}\nTo find the cause, run: {invocation.command('doctor', *path)}"
