"""Chooses the jobs to compile both ways, and scales their times up to the whole build."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mean

from ...compile.costs import part_of
from ...spec import targets


@dataclass(frozen=True)
class Job:
    output: str
    command: tuple[str, ...]
    # From the top of the source tree. A batch has several.
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Stratum:
    """A part of the build. `tuned` is empty for what only the baseline compiles."""

    name: str
    tuned: list[Job]
    baseline: list[Job]
    tuned_sample: list[Job]
    baseline_sample: list[Job]


def _part(job: Job, counterparts: list[Job]) -> str:
    """Jobs that gain alike belong together, or one draw would misjudge the others."""
    if not counterparts:
        return "files that only our build has"
    name = part_of(job.output)
    changed = len(job.sources) > 1 or targets.tables()["parts"][name].get("pruned")
    return name if changed else "files that compile alone, unchanged"


def _draw(jobs: list[Job], seconds: float, guess: Callable[[Job], float], seed: str) -> list[Job]:
    """Random jobs, until they should take `seconds`."""
    shuffled = sorted(jobs, key=lambda job: job.sources)
    random.Random(seed).shuffle(shuffled)
    sample: list[Job] = []
    while shuffled and sum(map(guess, sample)) < seconds:
        sample.append(shuffled.pop())
    return sample


def strata(
    tuned: list[Job], baseline: list[Job], seed: int, seconds: float, guess: Callable[[Job], float]
) -> list[Stratum]:
    """A tuned job is paired with the baseline's jobs for the same sources."""
    by_source: dict[str, list[Job]] = {}
    for job in baseline:
        by_source.setdefault(job.sources[0], []).append(job)

    def counterparts(jobs: list[Job]) -> list[Job]:
        return [other for job in jobs for name in job.sources for other in by_source.get(name, [])]

    found = []
    parts = {job: _part(job, counterparts([job])) for job in tuned}
    for name in sorted(set(parts.values())):
        jobs = [job for job in tuned if parts[job] == name]
        sample = _draw(jobs, seconds, guess, f"{seed} {name}")
        found.append(Stratum(name, jobs, counterparts(jobs), sample, counterparts(sample)))
    kept = set(counterparts(tuned))
    dropped = [job for job in baseline if job not in kept]
    for name in sorted({part_of(job.output) for job in dropped}):
        jobs = [job for job in dropped if part_of(job.output) == name]
        sample = _draw(jobs, seconds / 2, guess, f"{seed} {name}")
        found.append(Stratum(f"left out: {name}", [], jobs, [], sample))
    return found


def estimate(
    stratum: Stratum, seconds: dict[Job, float], known: dict[str, float]
) -> tuple[float, float]:
    """The part's CPU seconds in the baseline and in our build.

    `known` has the times of a real build, which weigh the parts better than a sample can.
    """
    baseline = [seconds[job] for job in stratum.baseline_sample]
    if not stratum.tuned:
        return mean(baseline) * len(stratum.baseline), 0.0
    sampled = [seconds[job] for job in stratum.tuned_sample]
    tuned = sum(known.get(job.output, mean(sampled)) for job in stratum.tuned)
    return tuned * sum(baseline) / sum(sampled), tuned
