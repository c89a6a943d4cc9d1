"""Which candidates to try. Each is the best so far with one change, the likeliest gains first."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from ..sessions.plans import COPIED, CUDNN, FUSED_BIAS, MAPPED, NO_GRAPH, PINNED, Plan
from ..wheels.manifest import CUDA, TENSORRT
from .results import Result
from .trial import Facts

_MARGIN = 0.98  # a smaller gain is noise, and the simpler plan stays


class Steps(Protocol):
    """The work on the GPU. `halve` and `build_engine` raise StepError."""

    def measure(self, plan: Plan) -> Result: ...
    def halve(self) -> str: ...
    def build_engine(self) -> str | None: ...


class StepError(Exception):
    pass


class Search:
    def __init__(self, steps: Steps, facts: Facts, goal: str, fp16: bool) -> None:
        self._steps, self._facts, self._goal = steps, facts, goal
        self._untuned = Plan(CUDA, shapes=facts.shapes, fp16=fp16)
        self.results: list[Result] = []
        self._best: dict[str, Result] = {}  # for each provider

    def run(self) -> list[Result]:
        """The best for each provider, since a program may name only one. The winner is first."""
        self._try(self._untuned)
        if CUDA not in self._best:
            return []
        if self._goal == "memory":
            self._switch("small arena")
        elif not self._facts.replays_itself:
            self._graph(CUDA, self._facts.obstacle)
        half = self._half() if self._untuned.fp16 else ""
        if self._facts.convolutions:
            if self._facts.channels_last:
                self._switch("channels-last")
                if half:  # tensor cores want both, so each alone may have lost
                    self._switch("channels-last", half=half)
            if self._facts.own_convolutions:
                self._switch(CUDNN)
            elif not self._facts.dynamic:  # or it is the default already
                self._switch("heuristic search")
        if self._facts.replays_itself:
            self._other_replays()
        elif self._goal == "memory" or not (self._facts.obstacle or self._best[CUDA].plan.buffers):
            self._graph(CUDA, self._facts.obstacle)  # faster kernels leave a graph more to gain
        # These two are last, since they compile kernels, which can take all the time that there is.
        if self._facts.convolutions and self._facts.fusable_bias and self._goal != "memory":
            self._switch(FUSED_BIAS)
        if self._facts.tensorrt:
            self._tensorrt()
        return sorted(self._best.values(), key=lambda result: result.cost(self._goal))

    def _try(self, plan: Plan) -> None:
        if any(result.plan == plan for result in self.results):
            return
        result, best = self._steps.measure(plan), self._best.get(plan.provider)
        self.results.append(result)
        if result.error:
            return
        if not best or result.cost(self._goal) < best.cost(self._goal) * _MARGIN:
            self._best[plan.provider] = result

    def _switch(self, name: str, half: str = "") -> None:
        plan = self._best[CUDA].plan
        kept = [each for each in plan.switches if (each, name) != (COPIED, NO_GRAPH)]
        switches = list(dict.fromkeys([*kept, name]))
        self._try(replace(plan, switches=switches, half=half or plan.half))

    def _other_replays(self) -> None:
        """The wheel's own graph is in every candidate, in mapped memory on an integrated GPU."""
        if not self._best[CUDA].replayed:
            return
        if self._facts.integrated:
            self._switch(COPIED)
        self._switch(NO_GRAPH)

    def _graph(self, provider: str, obstacle: str | None) -> None:
        plan = replace(self._best[provider].plan, buffers=PINNED)
        if obstacle:
            self.results.append(Result(plan, f"no CUDA graph: {obstacle}"))
            return
        self._try(plan)
        if self._facts.integrated and not self.results[-1].error:
            self._try(replace(plan, buffers=MAPPED))

    def _half(self) -> str:
        """The copy's path, if it runs and matches."""
        plan = self._best[CUDA].plan
        try:
            half = self._steps.halve()
        except StepError as error:
            self.results.append(Result(replace(plan, half="unwritten"), str(error)))
            return ""
        self._try(replace(plan, half=half))
        if self.results[-1].error and self.results[-1].median_ms is None and plan.buffers:
            self._try(replace(plan, half=half, buffers=""))  # the copy may have a node on the CPU
        return "" if self.results[-1].error else half

    def _tensorrt(self) -> None:
        plan = replace(self._untuned, provider=TENSORRT)
        try:
            obstacle = self._steps.build_engine()
        except StepError as error:
            self.results.append(Result(plan, str(error)))
            return
        self._try(plan)
        if TENSORRT in self._best:
            self._graph(TENSORRT, obstacle)
