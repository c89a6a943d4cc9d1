"""`nox -s bench`."""

import json
import os
import re
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...compile import configure, costs, inputs, launcher, ninja, preflight, source, workspace
from ...plan import Plan
from ...provision import host
from ...spec import options
from ...spec.options import Options
from ...system.errors import BuildError
from ...system.project import say
from . import sample
from .sample import Job


def _jobs(folder: Path, tree: str, binary: str) -> list[Job]:
    """What a whole build compiles, without the launcher and so without ccache."""
    built = set(ninja.outputs(folder, binary))

    def name(path: Path) -> str:
        return os.path.relpath(
            path, folder / (tree if path.is_relative_to(folder / tree) else binary)
        )

    jobs = []
    for entry in json.loads((folder / binary / "compile_commands.json").read_text()):
        # Assembly takes no time, and has no measured cost to say so.
        if entry["output"] in built and not entry["file"].endswith(".S"):
            path = Path(entry["file"])
            batch = path.is_relative_to(folder / binary / "batches")
            members = re.findall(r'#include "(.*)"', path.read_text()) if batch else []
            paths = [Path(os.path.normpath(folder / tree / "onnxruntime" / m)) for m in members]
            sources = [name(each) for each in paths or [path]]
            jobs.append(Job(entry["output"], tuple(shlex.split(entry["command"])), tuple(sources)))
    return jobs


def _configure_both(plan: Plan) -> tuple[list[Job], list[Job]]:
    folder = plan.folder
    workspace.prepare(plan)
    ninja.configure(folder, configure.arguments(plan))
    source.prepare(plan, folder / "baseline-src", patched=False)
    defaults = configure.as_arguments(configure.defaults(plan, folder / "baseline-src"))
    ninja.configure(folder, defaults, "baseline-src", "baseline")
    for binary in ("ort", "baseline"):
        graph = (folder / binary / "build.ninja").read_text()
        generated = re.findall(r"^build (\S+\.pb\.cc|generated_source\.c)[ :]", graph, re.M)
        if generated:
            ninja.run_logged(folder, [*ninja.ninja(folder, binary), *generated])
    return _jobs(folder, "src", "ort"), _jobs(folder, "baseline-src", "baseline")


def _time(job: Job, folder: Path, ours: bool) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = list(job.command)
        command[command.index("-o") + 1] = f"{scratch}/sample.o"
        variables = {**ninja.environment(folder), **(workspace.ALLOCATOR if ours else {})}
        cwd = folder / ("ort" if ours else "baseline")
        code, errors, seconds, peak = launcher.measure(command, str(cwd), variables)
    if code:
        raise BuildError(
            f"{job.output} failed:\n{ninja.first_error(errors.decode(errors='replace'))}"
        )
    first, *others = job.sources
    what = Path(first).name + (f" and {len(others)} more" if others else "")
    say(f"{'ours' if ours else 'baseline':>8} {seconds:7.1f} s {peak:6} MB  {what}")
    return seconds


def main(argv: list[str]) -> int:
    parser = options.parser("bench")
    parser.description = "Estimate a clean build's CPU time, ours against ONNX Runtime's defaults."
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--seconds", type=options.count, default=10, help="our compile time to sample for each part"
    )
    parser.set_defaults(target="jp6", tensorrt="off")
    parsed = parser.parse_args(argv)
    plan = inputs.settle(Options.of(parsed), host.inspect())
    preflight.check(plan)
    with plan.cache.holding(plan.folder):
        tuned, baseline = _configure_both(plan)
        parts = sample.strata(
            tuned,
            baseline,
            parsed.seed,
            parsed.seconds,
            lambda job: costs.guess(job.output).seconds,
        )
        work = [(job, False) for part in parts for job in part.baseline_sample]
        work += [(job, True) for part in parts for job in part.tuned_sample]
        work.sort(key=lambda item: -costs.guess(item[0].output).seconds)
        # A baseline file can take over 4 GB.
        with ThreadPoolExecutor(max(1, min(plan.jobs, plan.host.memory // (5 << 30)))) as pool:
            times = pool.map(lambda item: _time(item[0], plan.folder, item[1]), work)
            seconds = dict(zip((job for job, _ in work), times, strict=True))
    known = {output: cost.seconds for output, cost in costs.measured(plan.folder).items()}
    rows = [(part.name, *sample.estimate(part, seconds, known)) for part in parts]
    rows.append(("total", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    say(f"\n{'Estimated CPU-minutes':<40} {'Baseline':>9} {'Ours':>7}")
    for name, theirs, ours in rows:
        say(f"{name:<40} {theirs / 60:9.1f} {ours / 60:7.1f}")
    ratio = rows[-1][2] / rows[-1][1]
    say(f"Our build costs an estimated {ratio:.2f} of the baseline, from {len(work)} compiles.")
    return 0
