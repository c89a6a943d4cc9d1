"""Making one session on one chain of providers, through the cache.

A chain is first surveyed in a child process. Once that is noted, only this process loads it.
"""

from __future__ import annotations

import copy
import hashlib
import os
import platform
import re
import weakref
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Collection, Mapping, Sequence

from ..board import driver
from ..board.libraries import DEFECT_WORDS, Libraries
from ..board.machine import detect
from ..board.rootfs import RootFS
from ..child import Outcome
from ..errors import Error, ModelError, ProviderError
from ..manifest import CPU, CUDA, TENSORRT
from ..versions import label, numbers
from . import alias, engine_cache, late_engines, messages, neighbours, onnx_file, runtime, survey
from .engine_cache import Entry
from .notes import Notes
from .settings import PROFILE_PATCH, Settings
from .survey import Chain, Survey

_REFUSED = re.compile(r"could not (?:deserialize engine from cache|create timing cache): (.*)")
_TIMING = "trt_timing_cache_enable"


@dataclass(frozen=True)
class Loaded:
    session: Any
    survey: Survey = field(default_factory=Survey)
    entry: Entry | None = None  # if TensorRT takes part
    cached: bool = False  # whether its engines were there already
    rebuilt: bool = False  # whether ORT built one again, though it was there

    @property
    def nodes(self) -> dict[str, int]:
        return self.survey.placement.nodes


class Loader:
    def __init__(self, source: Path | bytes, settings: Settings, options: Any = None) -> None:
        self.model = onnx_file.read(source)
        settings.check(self.model)
        onnx_file.check_weights(source, self.model)
        self.source, self.settings = source, settings
        self._ort = runtime.load()
        self._copy = runtime.installed(self._ort)
        self.options = runtime.session_options(self._ort, options)
        self.notes = Notes(engine_cache.folder(settings.cache))
        self.available: list[str] = self._ort.get_available_providers()
        # Options that do not move nodes, and so are no part of a survey or a key.
        self._speed: Chain = {CUDA: {}, TENSORRT: {}}
        if any(None in sizes for sizes in self.model.inputs.values()):
            # cuDNN searches again at every new shape, and its default search is slow.
            self._speed[CUDA]["cudnn_conv_algo_search"] = "HEURISTIC"

    @property
    def files(self) -> list[Path]:
        """The model's, and then those of its external data."""
        if isinstance(self.source, bytes):
            return []
        return [self.source, *(self.source.parent / name for name in self.model.external_data)]

    @property
    def patches(self) -> Collection[str]:
        """Those that the wheel was built with, if it is ours."""
        manifest = self._copy.manifest
        return list(manifest.build.get("patches", ())) if manifest else []

    def varied(
        self, source: Path | None = None, options: Mapping[str, str] | None = None, stream: int = 0
    ) -> Loader:
        """For another form of the model, more options of CUDA's, or a stream of ours.

        The caller's own options still come first.
        """
        other = copy.copy(self)
        if source:
            other.source, other.model = source, onnx_file.read(source)
        elif isinstance(self.source, Path):  # it may load after the program has changed folder
            other.source = self.source.absolute()
        lent = {"user_compute_stream": str(stream)} if stream else {}
        other._speed = {CUDA: {**self._speed[CUDA], **(options or {}), **lent}, TENSORRT: lent}
        return other

    def name_source(self, session: Any) -> None:
        """`set_providers` loads the model again, and must get the caller's own."""
        if isinstance(self.source, bytes):
            session._model_path, session._model_bytes = None, self.source
        else:
            session._model_path = str(self.source)

    def load(self, providers: Sequence[str], required: Collection[str] = ()) -> Loaded:
        """A session in which the first of `providers` is alive, and the GPU has nodes."""
        if not providers:
            return Loaded(self._create({}))
        if providers[0] not in self.available:
            raise ProviderError(f"this onnxruntime was built without {providers[0]}")
        neighbours.refuse_another_runtime(self._copy.package)
        chain = {
            name: self.settings.provider_options(name, self.model)
            for name in providers
            if name in self.available
        }
        if TENSORRT in chain:
            return self._load_with_engines(chain, required)
        note = ["survey", self.key(chain)]
        found = Survey.from_note(self.notes.get(note)) or self._survey(chain, note)
        _require(found, chain, required)
        return Loaded(self._create(chain), found)

    def key(self, chain: Chain) -> dict[str, Any]:
        """All that a chain's engines, placement or speed depend on."""
        device = self.settings.device_id
        versions = {
            "onnxruntime": self._ort.__version__,
            "build": runtime.build_of(self._copy),
            "tensorrt": _tensorrt_version() if TENSORRT in chain else None,
            "optimization": int(self.options.graph_optimization_level),
            **survey.graph_settings(self.options),
        }
        if isinstance(self.source, bytes):
            hashes = [hashlib.sha256(self.source).hexdigest()]
        else:
            # Only an engine holds the weights.
            files = self.files if TENSORRT in chain else self.files[:1]
            hashes = list(map(self.notes.sha256, files))
        return engine_cache.describe(hashes, versions, driver.query(device), chain)

    def _load_with_engines(self, chain: Chain, required: Collection[str]) -> Loaded:
        key = self.key(chain)
        entry, note = self._entry(key), ["survey", key]
        options = chain[TENSORRT]
        options.update(trt_engine_cache_enable="True", trt_engine_cache_path=str(entry.folder))
        if numbers(self._ort.__version__) >= (1, 15):
            options.setdefault(_TIMING, "True")
        try:
            with entry.locked():
                whole = entry.sweep()
                before = entry.engines()
                found = Survey.from_note(self.notes.get(note)) if whole else None
                session = None
                if found:
                    _require(found, chain, required)
                    session = self._reopen(self._profiled(chain, found), entry)
                if found is None or session is None:
                    if not (whole or entry.writable):
                        raise PermissionError(f"{entry.folder} is not writable")
                    found = self._build(chain, entry, note)
                    _require(found, chain, required)
                    before, whole = entry.engines(), whole and before == entry.engines()
                    session = self._create(self._profiled(chain, found), entry)
                rebuilt = bool(before) and before != entry.engines()
                if entry.writable:
                    entry.seal()
        except OSError as error:
            raise Error(
                f"the engine cache cannot be written: {error}\n"
                f"Name a folder that can, with `cache` or {engine_cache.FOLDER_VARIABLE}."
            ) from error
        if found.late:
            final = self._profiled(chain, found)
            late_engines.watch(session, entry, found.engines, lambda: self._create(final, entry))
        weakref.finalize(session, entry.keep)
        return Loaded(session, found, entry, whole and not rebuilt, rebuilt)

    def _entry(self, key: dict[str, Any]) -> Entry:
        """Engines do not depend on the providers that follow TensorRT."""
        cache, options = self.notes.cache, key["options"]
        name = getattr(self.source, "name", "model.onnx" if self.model.ir_version else "model.ort")
        entry = Entry(cache, {**key, "options": {TENSORRT: options[TENSORRT]}}, name)
        # ort-jetson 0.1 keyed by the whole chain and not by the build, of which there was one.
        manifest = self._copy.manifest
        if not entry.sealed and (manifest is None or label(manifest.version)[-1:] in ([], ["1"])):
            versions = {name: v for name, v in key["versions"].items() if name != "build"}
            for chain in (options, {CUDA: {}, **options}):
                old = Entry(cache, {**key, "versions": versions, "options": chain})
                if old.sealed:
                    return old
        return entry

    def _reopen(self, chain: Chain, entry: Entry) -> Any:
        """None if TensorRT refuses a file, since only a child's log would tell why."""
        try:
            return self._create(chain, entry)
        except ProviderError as error:
            if _REFUSED.search(str(error)):
                return None
            raise

    def _build(self, chain: Chain, entry: Entry, note: object) -> Survey:
        """Have a child build or load the engines, and mend what TensorRT refuses."""
        profiled = self.settings.profiled(self.model.inputs)
        no_profiles, refused = self._unreadable(profiled), set()
        if entry.writable and chain[TENSORRT].get(_TIMING) == "True":
            entry.borrow_timings()
        with ExitStack() as stack:
            while True:
                attempt = self._profiled(chain, Survey(no_profiles=no_profiles))
                outcome = self._run_child(attempt, entry)
                if outcome is None:
                    return Survey(late=True, no_profiles=no_profiles)
                file = _REFUSED.search(outcome.failure or "")
                if file and messages.OUT_OF_MEMORY.search(outcome.output):
                    raise ProviderError(
                        f"{TENSORRT} ran out of memory while it loaded {file[1]}, which is kept; "
                        "stop other programs"
                    )
                if file and file[1] not in refused and entry.writable:
                    refused.add(file[1])
                    stack.enter_context(entry.set_aside([os.path.basename(file[1])]))
                elif profiled and not no_profiles and (why := _misfit(outcome, len(profiled))):
                    no_profiles = why
                else:
                    break
            found = self._judge(outcome, attempt, no_profiles)
            if entry.writable:
                entry.seal()
        self._note(note, found)
        return found

    def _unreadable(self, names: Collection[str]) -> str:
        patched = PROFILE_PATCH in self.patches
        name = next((n for n in names if "," in n or (":" in n and not patched)), None)
        return f"this onnxruntime cannot read a profile for the name {name!r}" if name else ""

    def _profiled(self, chain: Chain, found: Survey) -> Chain:
        ours = self.settings.profiles(self.model.inputs) if found.no_profiles else {}
        return {**chain, TENSORRT: {k: v for k, v in chain[TENSORRT].items() if ours.get(k) != v}}

    def _survey(self, chain: Chain, note: object) -> Survey:
        outcome = self._run_child(chain)
        found = self._judge(outcome, chain) if outcome else Survey()
        self._note(note, found)
        return found

    def _note(self, note: object, found: Survey) -> None:
        if found.placement.nodes:
            self.notes.put(note, found.to_note())

    def _run_child(self, chain: Chain, entry: Entry | None = None) -> Outcome | None:
        with alias.named(self.source, self._name(entry)) as (source, files):
            return survey.run(source, files, chain, self.options)

    def _judge(self, outcome: Outcome, chain: Chain, no_profiles: str = "") -> Survey:
        first = next(iter(chain))
        if outcome.died:
            hint = "; the kernel does that when memory runs out" * ("signal 9 " in outcome.text)
            raise ProviderError(f"{first} failed to start: its process was {outcome.failure}{hint}")
        if outcome.failure or first not in outcome.value:
            raise _failure(first, outcome.failure, outcome.output)
        if "Try to use DLA core" in outcome.output:  # ORT would go on with the GPU, or with core 0
            core = chain[TENSORRT].get("trt_dla_core", 0)
            raise ProviderError(f"this module has no DLA core {core} (an Orin Nano has none)")
        return Survey.from_log(outcome.output, self.source, no_profiles)

    def _create(self, chain: Chain, entry: Entry | None = None) -> Any:
        first = next(iter(chain), CPU)
        # Named, the CPU is taken without a warning. With its fallback off, it must not be named.
        off = runtime.config_entry(self.options, "session.disable_cpu_ep_fallback") == "1"
        providers = [
            *((name, self._with_speed(name, chain[name])) for name in chain),
            *([] if off and chain else [CPU]),
        ]
        with alias.named(self.source, self._name(entry)) as (source, _):
            try:
                session = runtime.create(self._ort, source, self.options, providers)
            except Exception as error:  # ORT's exceptions share no other base
                raise _failure(first, str(error)) from error
        if first not in session.get_providers():
            # ORT gave its reason only to stderr, where a child's can be read.
            outcome = self._run_child(chain, entry)
            raise _failure(first, None, outcome.output if outcome else "")
        self.name_source(session)
        return session

    def _with_speed(self, provider: str, options: Mapping[str, str]) -> dict[str, str]:
        ours = self._speed[provider]
        # A caller who passes on another session's options names the stream 0, which is none.
        lent = {key: value for key, value in ours.items() if key == "user_compute_stream"}
        return {**ours, **options, **lent}

    def _name(self, entry: Entry | None) -> str | None:
        # External data is looked for beside the name.
        return entry.model_name if entry and not self.model.external_data else None


def _require(found: Survey, chain: Chain, required: Collection[str]) -> None:
    nodes = found.placement.nodes
    idle = [provider for provider in required if provider != CPU and not nodes.get(provider)]
    if nodes and (idle or list(nodes) == [CPU]):
        reasons = "".join(f"\n  {line}" for line in found.placement.explain())
        raise ProviderError(f"{[*idle, *chain][0]} takes none of the model's nodes{reasons}")


def _misfit(outcome: Outcome, inputs: int) -> str:
    """Why explicit profiles do not suit the parts that TensorRT made of the model, if so."""
    inner = re.search(r"no associated shape profiles provided: (.*)", outcome.failure or "")
    if inner:
        return f"TensorRT splits the model, and would want shapes for {inner[1].strip()} too"
    engines = len(re.findall(r"\] Engine (will be built|won't be rebuilt)", outcome.output))
    if not outcome.failure and outcome.output.count("] Input tensor name is") != engines * inputs:
        return "a part of the model does not use every input, so ORT would build it at every start"
    return ""


def _failure(provider: str, failure: str | None, output: str = "") -> Error:
    if failure and (provider == CPU or messages.blames_the_model(failure)):
        return ModelError(f"the model does not load: {messages.plain(failure)}")
    reasons = [*messages.complaints(output), *([messages.plain(failure)] if failure else [])]
    if libraries := detect().libraries:
        loaded = {*neighbours.nvidia_libraries(), libraries.loads("libcuda.so.1") or ""}
        defects = ((path, libraries.defect(path)) for path in sorted(loaded))
        reasons += [f"{path} is {DEFECT_WORDS[defect]}" for path, defect in defects if defect]
    said = "; ".join(dict.fromkeys(reasons)) or "no reason given"
    return ProviderError(f"{provider} failed to start: {said}")


def _tensorrt_version() -> str:
    """With the library's size, since NVIDIA's Python packages name the file by major only."""
    libraries = Libraries(RootFS(), platform.machine())
    paths = (libraries.find(soname) or "" for soname in libraries.sonames("libnvinfer"))
    return ", ".join(f"{Path(path).resolve().name} {os.path.getsize(path)}" for path in paths)
