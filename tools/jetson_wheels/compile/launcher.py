"""Stands between Ninja and the compiler. A copy runs from the build folder, so it imports none
of our modules.

`launch` makes a compile line relative and hands it to ccache. On a miss ccache calls `gate`,
which waits for a core and for memory, runs the job, and records its cost. CMake's job pools
cannot do this, because they cover whole targets and count jobs, not bytes.
"""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import time
from io import TextIOWrapper

OUT_OF_MEMORY = "The compiler was killed for lack of memory, even with no other job running."
KILLED = re.compile(
    rb"^Killed$|Killed signal terminated|died due to signal 9|terminated with signal 9"
    rb"|out of memory|memory exhausted|Cannot allocate memory|what\(\): +std::bad_alloc",
    re.M,
)


def relative(word: str, folder: str, cwd: str) -> str:
    """Only where a path starts: CMake also repeats a source's path inside its object's name."""
    pattern = rf"^(-I|-[\w-]+=|)({re.escape(folder)}/.*)"
    return re.sub(pattern, lambda match: match[1] + os.path.relpath(match[2], cwd), word)


def _claims(ledger: str) -> dict[str, int]:
    """The memory that running jobs hold. A claim whose owner died is no longer locked."""
    claims = {}
    for name in os.listdir(ledger):
        if name != "door":
            with open(f"{ledger}/{name}") as claim:
                try:
                    fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    os.unlink(claim.name)
                except BlockingIOError:
                    claims[name] = int(claim.read())
    return claims


def admit(ledger: str, build: str, need: int, jobs: int, budget: int) -> TextIOWrapper:
    """Wait for room. The claim lasts until the returned file is closed.

    Builds share the memory but not the count of jobs, or a long build would starve a short one.
    """
    os.makedirs(ledger, exist_ok=True)
    while True:
        with open(f"{ledger}/door", "w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            claims = _claims(ledger)
            own = sum(name.startswith(f"{build}@") for name in claims)
            if not claims or (own < jobs and sum(claims.values()) + need <= budget):
                claim = open(f"{ledger}/{build}@{os.urandom(8).hex()}", "w")  # noqa: SIM115
                fcntl.flock(claim, fcntl.LOCK_EX)
                print(need, file=claim, flush=True)
                return claim
        time.sleep(0.1)


def measure(
    command: list[str], cwd: str | None = None, env: dict[str, str] | None = None
) -> tuple[int, bytes, float, int]:
    """Exit code, error output, CPU seconds, and megabytes of the largest process."""
    child = subprocess.Popen(command, stderr=subprocess.PIPE, cwd=cwd, env=env)
    errors = b"".join(child.stderr or ())
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode, errors, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def gate(command: list[str], folder: str, settings: str) -> int:
    limits = json.loads(settings)
    output = command[command.index("-o") + 1] if "-o" in command else ""
    guess = next(mb for pattern, mb in limits["guesses"] if re.search(pattern, output))
    build = os.path.basename(folder)
    for need in (limits["measured"].get(output, guess), limits["memory_mb"]):
        with admit(limits["ledger"], build, need, limits["jobs"], limits["memory_mb"]):
            code, errors, seconds, peak = measure(command)
        killed = code in (-signal.SIGKILL, 128 + signal.SIGKILL) or (code and KILLED.search(errors))
        if not killed:
            break
    sys.stderr.buffer.write(errors + (f"\n{OUT_OF_MEMORY}\n".encode() if killed else b""))
    if code == 0 and output:
        with open(f"{folder}/costs.jsonl", "a") as costs:
            print(json.dumps([output, round(seconds, 2), peak]), file=costs)
    return code if code >= 0 else 128 - code


def main(mode: str, *words: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    folder = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    with open(f"{folder}/toolchain/launcher.json") as stream:
        settings = stream.read()
    if mode == "gate":
        return gate(list(words), folder, settings)
    command = [relative(word, folder, os.getcwd()) for word in words]
    loaded = json.loads(settings)
    check = loaded["compilers"]["nvcc" if command[0].endswith("nvcc") else "gcc"]
    ccache = f"{folder}/toolchain/tools/usr/bin/ccache"
    environment = {**os.environ, **loaded["environment"], "CCACHE_COMPILERCHECK": f"string:{check}"}
    os.execve(ccache, [ccache, *command], environment)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
