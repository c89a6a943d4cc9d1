"""`tune`: measure the ways to run a model on this GPU, and keep the best for `session()`."""

from __future__ import annotations

import os
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Callable, Mapping

from ..board.rootfs import RootFS
from ..engines import engine_cache
from ..engines.fingerprint import Fingerprint
from ..model import onnx_file
from ..runtime import messages
from ..runtime.compare import FP16_TOLERANCE, TOLERANCE
from ..sessions import changing
from ..sessions.plans import Plan
from ..sessions.settings import Settings
from ..system import child, invocation, progress
from ..system.errors import Error, Exit, ProviderError
from ..wheels.manifest import CUDA, TENSORRT
from . import power, trial, workspace
from .results import Report, Result
from .search import Search, StepError


def tune(
    model: Path,
    settings: Settings,
    files: Mapping[str, str],
    goal: str,
    budget: float,
    tolerance: float | None = None,
) -> Report:
    start = time.monotonic()
    facts = onnx_file.read(model)
    onnx_file.check_weights(model, facts)
    settings = settings.shaped(facts, files)
    fingerprint = Fingerprint.of([model, *(model.parent / name for name in facts.external_data)])
    tolerance = tolerance or (FP16_TOLERANCE if settings.fp16 else TOLERANCE)
    with workspace.opened(engine_cache.folder(settings.cache)) as work:
        job = trial.Job(str(model), asdict(settings), dict(files), work)
        steps = _Children(job, fingerprint, start + budget, tolerance)
        found = steps.examine()
        if found.replays_itself and found.obstacle:
            steps.notes.append(f"No CUDA graph: {found.obstacle}.")
        if found.dynamic:
            steps.vary()
        search = Search(steps, found, goal, settings.fp16)
        best = search.run()
        if not best:
            raise Error(f"the untuned session cannot be measured: {search.results[0].error}")
        entry = steps.store([result.plan for result in best])
        steps.compare_with_cpu(best[0])
    if best[0].plan.halved and facts.inputs.keys() - files.keys():
        steps.notes.append("fp16 was judged on made-up inputs. Give real ones with --input.")
    if best[0].gpu_bytes is None:
        steps.notes.append("The driver does not show the GPU's memory, so only the host's counts.")
    mode, seconds = power.mode(RootFS()), time.monotonic() - start
    words = _arguments(best[0].plan, model, facts, settings, entry)
    return Report(
        goal, tolerance, mode, search.results, best[0], entry, seconds, steps.notes, words
    )


def _arguments(
    plan: Plan, model: Path, facts: onnx_file.Model, settings: Settings, entry: str
) -> list[str]:
    """The plan as examples/cpp takes it."""
    words = [os.path.join(entry, os.path.basename(plan.half)) if plan.half else str(model)]
    options = {**plan.options, **settings.provider_options(CUDA, facts)}
    if plan.provider == TENSORRT:
        words.append("--tensorrt")
        options = {**options, **settings.provider_options(TENSORRT, facts)}
    words += [f"--option={key}={value}" for key, value in options.items()]
    return words + [f"--config={key}={value}" for key, value in plan.config.items()]


class _Children:
    """A process for each step, so that a crash or a full memory costs only that step."""

    def __init__(
        self, job: trial.Job, fingerprint: Fingerprint, deadline: float, tolerance: float
    ) -> None:
        self._job, self._fingerprint = job, fingerprint
        self._deadline, self._tolerance = deadline, tolerance
        self.notes: list[str] = []

    def examine(self) -> trial.Facts:
        outcome = self._call("Running the model in fp32", trial.examine)
        if outcome.exit_code == Exit.ERROR:
            raise Error(str(outcome.failure))
        if outcome.failure:
            doctor = invocation.command("doctor", self._job.model)
            advice = f"\nTo find the cause, run: {doctor}" * (time.monotonic() < self._deadline)
            raise (ProviderError if advice else Error)(self._why(outcome) + advice)
        return trial.Facts(**outcome.value)

    def vary(self) -> None:
        try:
            shapes = self._value("Trying other shapes", trial.vary)
        except StepError as error:
            self.notes.append(f"Changing shapes were not timed: {error}")
        else:
            self._job = replace(self._job, other_shapes=shapes)

    def compare_with_cpu(self, winner: Result) -> None:
        if winner.changing_ms:
            cpu_ms = self._call("Timing the CPU on changing shapes", trial.time_cpu).value
            if warning := changing.slower_than_cpu(winner.changing_ms, cpu_ms):
                self.notes.append(f"Warning, for the winner: {warning}")

    def measure(self, plan: Plan) -> Result:
        outcome = self._call(f"Trying {plan}", trial.measure, asdict(plan))
        if outcome.failure:
            return Result(plan, self._why(outcome))
        result = Result(
            plan, **outcome.value, ranged=changing.is_ranged(self._job.settings["shapes"])
        )
        if (result.difference or 0) > self._tolerance:
            return replace(result, error="dropped, as it differs from fp32 by over the tolerance")
        return result

    def halve(self) -> str:
        copy = os.path.join(self._job.work, "half.onnx")
        if nodes := self._value("Converting to half precision", trial.halve, copy):
            more = f" and {len(nodes) - 3} more" if nodes[3:] else ""
            self.notes.append(
                f"Kept in fp32, for values too large or too small: {', '.join(nodes[:3])}{more}."
            )
        return copy

    def build_engine(self) -> str | None:
        obstacle: str | None = self._value("Building TensorRT's engine", trial.build_engine)
        return obstacle

    def store(self, plans: list[Plan]) -> str:
        arguments = asdict(self._job), list(map(asdict, plans)), self._fingerprint.marks
        outcome = child.call(trial.store, *arguments)
        if outcome.failure:
            raise Error(f"the result cannot be stored: {outcome.failure}")
        return str(outcome.value)

    def _value(self, work: str, step: Callable[..., object], *arguments: object) -> Any:
        outcome = self._call(work, step, *arguments)
        if outcome.failure:
            raise StepError(self._why(outcome))
        return outcome.value

    def _call(self, work: str, step: Callable[..., object], *arguments: object) -> child.Outcome:
        left = self._deadline - time.monotonic()
        if left <= 0:
            return child.Outcome(failure="no answer", died=True)
        with progress.shown(work) as tick:
            outcome = child.call(step, asdict(self._job), *arguments, timeout=left, tick=tick)
        self._fingerprint.check()
        return outcome

    @staticmethod
    def _why(outcome: child.Outcome) -> str:
        failure = str(outcome.failure)
        if outcome.died and failure.startswith("no answer"):
            return "the time ran out; allow more with --budget"
        if outcome.died:
            hint = "; the kernel does that when memory runs out" * ("signal 9 " in failure)
            return f"its process was {failure}{hint}" if "signal" in failure else f"it {failure}"
        return messages.plain(failure)
