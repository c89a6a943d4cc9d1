"""Configures and compiles a prepared build folder."""

import fcntl
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..system import files, processes
from ..system.errors import BuildError
from ..system.project import say
from . import costs, launcher

# Variables that CMake or GCC would obey, changing the wheel with no trace in its manifest.
AMBIENT = re.compile(
    r"(C|CXX|CPP|LD|ASM|CUDA)FLAGS|CC|CXX|ASM|CUDA(CXX|HOSTCXX|ARCHS|_PATH)|CUDNN_PATH|NVCC_\w+"
    r"|CMAKE_\w+|C_?(PLUS_)?(INCLUDE_)?PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|PYTHON(PATH|HOME)"
)
# Jobs that wait at the launcher's gate, so that a small one can pass a large one.
WAITING = 4
# The time left follows the pace of this long: several of the longest jobs.
PACE_SECONDS = 600
STOPPED = "The build stopped, and the output above says why. The next run resumes from here."
MEMORY_ADVICE = (
    "Close other programs, or add swap on a disk (zram is not extra memory):\n"
    "  sudo fallocate -l 8G /swapfile && sudo chmod 600 /swapfile && sudo mkswap /swapfile"
    " && sudo swapon /swapfile"
)


def environment(folder: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not AMBIENT.fullmatch(name)}
    # nvcc's temporary files reach gigabytes, and /tmp may be in memory.
    (folder / "tmp").mkdir(exist_ok=True)
    return {**kept, "TMPDIR": str(folder / "tmp"), "LC_ALL": "C", "NINJA_STATUS": "[%f/%t] "}


def first_error(log: str) -> str:
    """The lines that say why a run failed."""
    if launcher.OUT_OF_MEMORY in log:
        job = re.findall(
            r"^FAILED: (?:\[code=\d+\] )?(\S+)", log.split(launcher.OUT_OF_MEMORY)[0], re.M
        )
        return f"{launcher.OUT_OF_MEMORY} The job was {''.join(job[-1:])}.\n{MEMORY_ADVICE}"
    if "No space left on device" in log:
        return "The disk is full. Free some, or set JETSON_WHEELS_CACHE to a larger one."
    # What follows a FAILED line is the command, which is long and full of -Werror.
    lines = re.sub(r"^(FAILED: .*\n).*\n", r"\1", log, flags=re.M).splitlines()
    failed = next((i for i, line in enumerate(lines) if line.startswith("FAILED: ")), 0)
    cause = re.compile(r"\berror\b ?(#\S+)?:|CMake Error|undefined reference|ld: ", re.I)
    start = next((i for i in range(failed, len(lines)) if cause.search(lines[i])), None)
    return "\n".join(lines[-12:] if start is None else lines[start : start + 12])


def run_logged(
    folder: Path, command: Sequence[str | Path], watch: Callable[[str], None] = lambda line: None
) -> None:
    path = folder / "build.log"
    with path.open("a", buffering=1) as log, (folder / "running.lock").open("w") as lock:
        # The child holds this too, so a Ninja that outlives a kill keeps the next one out.
        fcntl.flock(lock, fcntl.LOCK_EX)
        lines = []
        with subprocess.Popen(
            command,
            env=environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            pass_fds=[lock.fileno()],
        ) as child:
            try:
                for line in child.stdout or ():
                    log.write(line)
                    lines.append(line)
                    watch(line)
            except BaseException:
                child.terminate()
                raise
    if child.returncode:
        raise BuildError(
            f"{Path(command[0]).name} failed.\n{first_error(''.join(lines))}\n"
            f"The full log is {path}. The next run resumes from here."
        )


def configure(folder: Path, arguments: list[str], source: str = "src", binary: str = "ort") -> None:
    stamp = folder / binary / "configured.json"
    if stamp.exists() and json.loads(stamp.read_text()) == arguments:
        return
    say("Configuring ONNX Runtime")
    stamp.unlink(missing_ok=True)
    # CMake would remember an option that is no longer given. The objects stay.
    (folder / binary / "CMakeCache.txt").unlink(missing_ok=True)
    cmake = folder / "toolchain/cmake/bin/cmake"
    run_logged(folder, [cmake, "-S", folder / source / "cmake", "-B", folder / binary, *arguments])
    files.write(stamp, json.dumps(arguments))


def ninja(folder: Path, binary: str = "ort") -> list[str | Path]:
    return [folder / "toolchain/cmake/bin/ninja", "-C", folder / binary]


def outputs(folder: Path, binary: str = "ort") -> list[str]:
    """Every object and library that a whole build makes."""
    listing = processes.run([*ninja(folder, binary), "-t", "commands", "all"]).stdout
    return re.findall(r" -o (\S+)", listing)


class Progress:
    """Weighs each job by its cost, because they range from under a second to minutes."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.known = folder, costs.measured(folder)
        self.weights = {o: (self.known.get(o) or costs.guess(o)).seconds for o in outputs(folder)}
        self.left = {o for o in self.weights if not (folder / "ort" / o).exists()}
        self.started = self.shown = time.monotonic()
        # Times, each with the weight that had been compiled by then.
        self.marks = [(self.started, 0.0)]
        self.interval = 1 if sys.stdout.isatty() else 60

    def __call__(self, line: str) -> None:
        if not (match := re.match(r"\[(\d+)/(\d+)\] .*?(\S+)$", line)):
            return
        finished, total, output = int(match[1]), int(match[2]), match[3]
        self.left.discard(output)
        now = time.monotonic()
        if now - self.shown < self.interval:
            return
        # ccache's hits take no time, and say nothing of the pace.
        compiled = costs.measured(self.folder).items() - self.known.items()
        if not (done := sum(self.weights.get(name, 0) for name, _ in compiled)):
            return
        self.shown, elapsed = now, now - self.started
        if done > self.marks[-1][1]:
            self.marks.append((now, done))
        while len(self.marks) > 2 and now - self.marks[1][0] >= PACE_SECONDS:
            del self.marks[0]
        since, done_then = self.marks[0]
        pace = (now - since) / (done - done_then)
        # Ninja knows how many stale objects it will redo, but not which.
        stale = max(0, total - finished - len(self.left)) * done / finished
        left = (sum(self.weights[name] for name in self.left) + stale) * pace
        text = f"[{finished}/{total}] {elapsed / 60:.0f} min gone, about {left / 60:.0f} min left"
        print(f"\r{text}\033[K" if self.interval == 1 else f"{text}\n", end="", flush=True)


def build(folder: Path, jobs: int) -> None:
    say(f"Compiling. The log is {folder / 'build.log'}")
    # A changed CMake file changes the list of jobs, so settle that first.
    run_logged(folder, [*ninja(folder), "build.ninja"])
    run_logged(folder, [*ninja(folder), f"-j{jobs + WAITING}"], Progress(folder))
    files.write(folder / "report.txt", costs.report(folder, outputs(folder)))
