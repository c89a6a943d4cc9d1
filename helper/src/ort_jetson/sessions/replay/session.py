"""An InferenceSession that replays a graph when it can, and otherwise runs as any other does."""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from contextlib import nullcontext
from functools import partial
from typing import Any, Callable, Collection, ContextManager, Sequence

from ...runtime import messages
from ...system.errors import Error, ProviderError
from ..loader import Loaded, Loader
from ..plans import Plan
from . import obstacles, streams, threads
from .cuda import Cuda
from .graph import Graph


class Pair:
    """The graph, and the ordinary session that is loaded when something else is asked for."""

    def __init__(self, graph: Graph, reopen: Callable[[], Any]) -> None:
        self.graph: Graph | None = graph
        self.runs: Counter[str] = Counter()
        self.turn: ContextManager[object] = nullcontext()
        self._ordinary: Any = None
        self._reopen, self._opening, self._counting = reopen, threading.Lock(), threading.Lock()

    def count(self, kind: str) -> None:
        with self._counting:
            self.runs[kind] += 1

    def ordinary(self) -> Any:
        with self._opening:
            if self._ordinary is None and self.graph:
                try:
                    self._ordinary = self._reopen()
                except (Error, OSError):  # the file has changed, memory is full, and so on
                    self.turn = threading.Lock()  # that session has one stream and cuDNN handle
                    self._ordinary, self.graph = self.graph.retire(), None
            return self._ordinary

    def replace(self, session: Any) -> None:
        with self._opening:
            self._ordinary, self.graph = session, None


class Replaying:
    """Comes before InferenceSession, all of whose methods reach ORT through `_sess`."""

    _ort_jetson_pair: Pair  # one name, and an odd one, since programs have subclasses too

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        pair = self._ort_jetson_pair
        graph = pair.graph if run_options is None else None
        outputs = graph.run(output_names, input_feed) if graph else None
        pair.count("ordinary" if outputs is None else "replayed")
        if outputs is not None:
            return outputs
        pair.ordinary()
        with pair.turn:
            return super().run(output_names, input_feed, run_options)  # type: ignore[misc]

    def get_run_counts(self) -> Counter[str]:
        """The calls of `run` so far, as "replayed" and "ordinary"."""
        return self._ort_jetson_pair.runs

    @property
    def _sess(self) -> Any:
        return self._ort_jetson_pair.ordinary()

    @_sess.setter
    def _sess(self, session: Any) -> None:
        """`set_providers` asks for other settings than the graph has."""
        self._ort_jetson_pair.replace(session)


def load(loader: Loader, plan: Plan, providers: Sequence[str], required: Collection[str]) -> Loaded:
    """Raises ProviderError if the model cannot be captured."""
    later = loader.frozen()

    def reopen() -> Any:
        later.fingerprint.check()
        core = later.load(providers, required).session._sess
        later.fingerprint.check()
        return core

    for green in streams.choices(loader.settings.device_id, loader.notes):
        # CUDA keeps a failed capture's error for the thread, where it would fail a later run.
        captured = threads.apart(partial(_capture, loader, plan, providers, required, green))
        # Some of cuDNN's fused kernels refuse a green context.
        if not (isinstance(captured, str) and "CUDNN" in captured):
            break
    if isinstance(captured, str):
        raise ProviderError(f"no CUDA graph: {captured}")
    loaded, graph = captured
    session = loaded.session
    del session._sess
    session.__class__ = type("InferenceSession", (Replaying, type(session)), {})
    session._ort_jetson_pair = Pair(graph, reopen)
    # People pass these on to `set_providers`, and the stream is not theirs to use.
    for options in session.get_provider_options().values():
        options.update({key: "0" for key in options if key.endswith("user_compute_stream")})
    return loaded


def _capture(
    loader: Loader, plan: Plan, providers: Sequence[str], required: Collection[str], green: bool
) -> tuple[Loaded, Graph] | str:
    """A failure comes back as words, since its traceback would keep the weights in memory."""
    try:
        cuda = Cuda(loader.settings.device_id)
        with cuda:
            stream, cleanup = streams.create(cuda, green)
        # ORT would keep a block for its memory pattern, beside those of the first run.
        patterns, loader.options.enable_mem_pattern = loader.options.enable_mem_pattern, False
        try:
            loaded = loader.varied(stream=stream).load(providers, required)
        except BaseException:
            cuda.release(cleanup)
            raise
        finally:
            loader.options.enable_mem_pattern = patterns
        end = weakref.finalize(loaded.session._sess, cuda.release, cleanup)
        end.atexit = False
        return obstacles.find(loader.source, loaded) or (
            loaded,
            Graph(cuda, stream, loaded.session, plan.shapes, plan.buffers),
        )
    except Exception as error:  # ORT's exceptions share no other base
        return messages.plain(str(error))
