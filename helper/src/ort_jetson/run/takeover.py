"""Making a program's `InferenceSession(...)` as `session()` would, and noting how that went."""

from __future__ import annotations

import functools
import os
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Sequence

from ..model import onnx_file, weights
from ..model.onnx_file import spell
from ..runtime import api
from ..sessions.loader import Loader
from ..sessions.opening import Opened, open_session
from ..sessions.settings import OUR_OPTIONS, Settings
from ..system import invocation
from ..system.errors import Error
from ..wheels.manifest import CPU, CUDA, TENSORRT
from . import handover

# Arguments of the constructor that change the model in ways that `session()` does not pass on.
_SPECIAL = ("disabled_optimizers", "read_config_from_model")
# A program that sets one of these has chosen TensorRT, whatever tuning found.
_PRECISIONS = ("trt_fp16_enable", "trt_int8_enable", "trt_dla_enable")


@dataclass
class _Record:
    """What the report says of a session, which may be long gone by then."""

    model: str
    where: str
    notes: Sequence[str] = ()
    runs: Counter[str] = field(default_factory=Counter)
    tunable: bool = False
    # Of the dynamic inputs: the least, the first run's and the greatest. Empty until a run.
    shapes: dict[str, list[list[int]]] = field(default_factory=dict)


class Takeover:
    def __init__(self, gpu: bool, fp16: bool, cache: str | None, tune_command: str) -> None:
        self._gpu, self._fp16, self._cache, self._tune = gpu, fp16, cache, tune_command
        self._records: list[_Record] = []

    def install(self, sessions: Any) -> None:
        """Changes the InferenceSession of ORT's module `sessions` in place."""
        plain = sessions.InferenceSession
        handover.prepare(plain, sessions.C.EPFail)
        construct, plain_run = plain.__init__, plain.run

        @functools.wraps(construct)
        def __init__(
            session: Any,
            path_or_bytes: Any,
            sess_options: Any = None,
            providers: Any = None,
            provider_options: Any = None,
            **named: Any,
        ) -> None:
            given = (path_or_bytes, sess_options, providers, provider_options)
            if getattr(type(session), "made_by_ort_jetson", False):
                construct(session, *given, **named)
                return
            unread = _check_weights(path_or_bytes, sess_options)
            usual = type(session)._create_inference_session is plain._create_inference_session
            opened = self._open(*given, named) if usual else "Its class loads it in its own way."
            if isinstance(opened, Opened):
                record = self._describe(path_or_bytes, opened)
                self._records.append(record)
                handover.adopt(session, opened.loaded.session, plain)
                session._enable_fallback = int(named.get("enable_fallback", 1)) == 1
                session._ort_jetson_shapes, session._ort_jetson_runs = record.shapes, record.runs
                return
            construct(session, *given, **named)
            if unread:  # ORT has taken a file whose weights could not be looked for
                raise unread
            where = _short(plain.get_providers(session)[0])
            self._records.append(_Record(_name(path_or_bytes), f"{where}, left alone", [opened]))

        @functools.wraps(plain_run)
        def run(session: Any, output_names: Any, input_feed: Any, *rest: Any, **named: Any) -> Any:
            outputs = plain_run(session, output_names, input_feed, *rest, **named)
            shapes = vars(session).get("_ort_jetson_shapes", {})
            for name, seen in shapes.items():
                shapes[name] = _widened(seen, _shape(input_feed.get(name)))
            if "_ort_jetson_runs" in vars(session) and hasattr(session, "get_run_counts"):
                for kind, count in list(session.get_run_counts().items()):
                    session._ort_jetson_runs[kind] = count
            return outputs

        plain.__init__, plain.run = __init__, run

    def report(self) -> str:
        lines = []
        for record in self._records:
            replayed, runs = record.runs["replayed"], sum(record.runs.values())
            graph = f"; {replayed} of {runs} runs replayed the graph" if runs else ""
            texts = [*record.notes, *([self._advice(record)] if record.tunable else [])]
            notes = "".join(f"\n  {line}" for text in texts for line in text.splitlines())
            lines.append(f"ort-jetson: {record.model}: {record.where}{graph}{notes}")
        counted = (
            line + f"\n  ({n} such sessions)" * (n > 1) for line, n in Counter(lines).items()
        )
        return invocation.printable("\n".join(counted))

    def _advice(self, record: _Record) -> str:
        seen = [f"--shape={name}={_spelt(seen)}" for name, seen in record.shapes.items() if seen]
        unseen = ", ".join(name for name, shape in record.shapes.items() if not shape)
        how = f"add --shape for {unseen} to" if unseen else "run"
        return f"To tune it, {how}: {self._tune} {shlex.join([record.model, *seen])}"

    def _open(
        self, model: Any, options: Any, providers: Any, listed: Any, named: dict[str, Any]
    ) -> Opened | str:
        """The session, or why ORT is left to make it, and so to raise its own errors."""
        chain = _chain(providers, listed)
        if chain is None or not isinstance(model, (str, bytes, os.PathLike)):
            return "Its arguments are not ones that ort-jetson knows."
        if special := [name for name in _SPECIAL if named.get(name)]:
            return f"It is made with {special[0]}."
        if getattr(options, "has_providers", bool)():
            return "Its SessionOptions name the providers."
        first = next((name for name in chain if name in (TENSORRT, CUDA, CPU)), CPU)
        if first == CPU and not self._gpu:
            return "It asks for the CPU. To move it, use `ort-jetson run --gpu`."
        merged = {**chain.get(TENSORRT, {}), **chain.get(CUDA, {})}
        ours = {key: value for key, value in merged.items() if key not in OUR_OPTIONS}
        settings = Settings(self._fp16, options=ours, cache=self._cache)
        # A program that names only TensorRT has mostly just taken the first of ORT's list.
        wanted = [CUDA] if first == CUDA else [TENSORRT, CUDA]
        switched = any(str(ours.get(key)).lower() in ("1", "true") for key in _PRECISIONS)
        required = {TENSORRT} if first == TENSORRT and switched else set()
        try:
            loader = Loader(model if isinstance(model, bytes) else Path(model), settings, options)
            if loader.other_weights:
                return "Its SessionOptions replace weights."
            return open_session(loader, wanted, required & set(loader.available))
        except Exception as error:  # whatever it is, the program may still work without us
            return str(error)

    def _describe(self, model: Any, opened: Opened) -> _Record:
        session, notes = opened.loaded.session, opened.warnings
        nodes = ", ".join(f"{n} on {_short(name)}" for name, n in opened.loaded.nodes.items())
        where = f"tuned ({opened.plan})" if opened.plan else "not tuned"
        where += f"; nodes: {nodes}" if nodes else f"; {_short(session.get_providers()[0])}"
        tunable = not opened.plan and not isinstance(model, bytes)
        inputs = session.get_inputs() if tunable else []
        dynamic = [v.name for v in inputs if not all(isinstance(size, int) for size in v.shape)]
        return _Record(_name(model), where, notes, Counter(), tunable, {n: [] for n in dynamic})


def _chain(providers: Any, listed: Any) -> dict[str, dict[str, Any]] | None:
    """Each provider with its options, from either of the forms that ORT takes."""
    try:
        if isinstance(providers, str) or (listed is not None and len(listed) != len(providers)):
            return None
        pairs = zip(providers, listed) if listed else providers or ()
        return {n: dict(o) for n, o in ((p, {}) if isinstance(p, str) else p for p in pairs)}
    except (TypeError, ValueError):
        return None


def _check_weights(model: Any, options: Any) -> Error | None:
    """Raises for weights outside the model's folder, which an older ORT would read.

    A model that cannot be read gives its error back, so that ORT may raise its own first.
    """
    if not isinstance(model, (str, bytes, os.PathLike)):
        return None
    source = model if isinstance(model, bytes) else Path(model)
    try:
        names = onnx_file.locations(source)
    except Error as error:
        return error if isinstance(source, bytes) or source.is_file() else None
    folder = api.config_entry(options, api.WEIGHTS_FOLDER) if names and options else None
    weights.refuse_outside(source, names, folder)
    return None


def _widened(seen: list[list[int]], shape: Sequence[int] | None) -> list[list[int]]:
    if not shape or (seen and len(shape) != len(seen[0])):
        return seen
    low, first, high = seen or [list(shape)] * 3
    return [list(map(min, low, shape)), first, list(map(max, high, shape))]


def _spelt(seen: list[list[int]]) -> str:
    return spell(seen[0]) if seen[0] == seen[-1] else ":".join(map(spell, seen))


def _shape(value: Any) -> Sequence[int] | None:
    """ORT takes an array, nested lists or an OrtValue, whose shape is a method."""
    if isinstance(value, list):
        return [len(value), *(_shape(value[0]) or ())] if value else None
    if hasattr(value, "is_tensor"):
        return value.shape() if value.is_tensor() else None
    return getattr(value, "shape", None)


def _name(model: Any) -> str:
    return (
        f"a model of {len(model):,} bytes" if isinstance(model, bytes) else os.path.abspath(model)
    )


def _short(provider: str) -> str:
    return {TENSORRT: "TensorRT"}.get(provider, provider.replace("ExecutionProvider", ""))
