"""What a failed import or run means."""

from __future__ import annotations

import re
import shlex
import shutil
from importlib.util import find_spec
from typing import Sequence

from .. import environment, invocation, receipt
from ..board.rootfs import RootFS
from ..child import Outcome
from ..inference import runtime
from ..manifest import CPU
from ..versions import numbers
from . import sample_model
from .findings import Finding

_NUMPY_ABI = re.compile(
    r"compiled using NumPy 1\.x|_ARRAY_API not found|multiarray failed to import"
    r"|compiled against (API|ABI) version|numpy\.dtype size changed"
)


def of_import(outcome: Outcome) -> Finding:
    if _NUMPY_ABI.search(outcome.text):
        return _numpy_mismatch()
    if "No module named 'numpy'" in outcome.text:
        wanted = "numpy<2" if find_spec("cv2") else "numpy"
        return Finding("numpy", "NumPy is not installed", pip_install(wanted))
    if outcome.died:
        return _death("importing onnxruntime", outcome)
    message = f"importing onnxruntime failed: {outcome.failure}"
    return Finding("import-failed", message, receipt.install_command())


def of_run(provider: str, outcome: Outcome) -> Finding | None:
    """None if the provider ran the built-in model and got it right."""
    afresh = receipt.install_command(same_wheel=False)
    if outcome.value is not None:
        if _close(outcome.value, sample_model.expected()):
            return None
        return Finding("wrong-result", f"{provider} ran the test model and got it wrong", afresh)
    if provider == CPU and (_NUMPY_ABI.search(outcome.text) or "named 'numpy'" in outcome.text):
        return of_import(outcome)
    if outcome.died:
        return _death(f"running the test model on {provider}", outcome)
    said = "".join(f"\n{line}" for line in runtime.complaints(outcome.output)[:3])
    said = said or (f"\n{outcome.failure}" if outcome.failure else "")
    if re.search(r"no kernel image|NoKernelImage|UnsupportedPtxVersion", outcome.text):
        return Finding("wrong-sm", f"this wheel has no kernels for this GPU:{said}", afresh)
    if re.search(r"driver version is insufficient|InsufficientDriver", outcome.text):
        return Finding("old-driver", f"the driver is older than this wheel's CUDA:{said}", afresh)
    if re.search(r"out of memory|ALLOC_FAILED|NvMapMemAlloc", outcome.text):
        message = f"{provider} ran out of memory, which a Jetson's GPU shares with the CPU:{said}"
        return Finding("out-of-memory", message, "sync && sudo sysctl vm.drop_caches=3")
    if outcome.failure is None or "fallback to" in outcome.text.lower():
        message = f"{provider} is listed, but the test model would run on the CPU{said}"
        return Finding("cpu-fallback", message, afresh)
    return Finding("run-failed", f"{provider} failed on the test model:{said}", afresh)


def pip_install(requirement: str) -> str:
    if find_spec("pip") or not shutil.which("uv"):
        return shlex.join([invocation.python(), "-m", "pip", "install", requirement])
    return shlex.join(["uv", "pip", "install", "--python", invocation.python(), requirement])


def _close(values: Sequence[float], expected: Sequence[float]) -> bool:
    # cuDNN may pick a Winograd or FFT algorithm, which is not exact.
    return len(values) == len(expected) and all(abs(a - b) < 0.5 for a, b in zip(values, expected))


def _numpy_mismatch() -> Finding:
    numpy = environment.visible().get("numpy")
    version = numpy.version if numpy else "unknown"
    too_new = numbers(version) >= (2,)
    built = "NumPy 1" if too_new else "a later NumPy"
    return Finding(
        "numpy",
        f"this onnxruntime was built for {built}, and NumPy {version} is installed",
        pip_install("numpy<2" if too_new else f"numpy>{version},<2"),
    )


def _death(doing: str, outcome: Outcome) -> Finding:
    if "no answer" in str(outcome.failure):
        message = f"{doing} hung: {outcome.failure}"
        return Finding("hang", message, invocation.command("doctor", "--timeout", "1800"))
    lines = outcome.output.partition("Fatal Python error")[0].strip().splitlines()
    message = "\n".join([f"{doing} crashed: {outcome.failure}", *lines[-3:]])
    fs = RootFS()
    online, present = (
        fs.text(f"/sys/devices/system/cpu/{n}").strip() for n in ("online", "present")
    )
    if online != present:
        message += (
            f"\nOnly cores {online} of {present} are on, which crashes many builds of ORT. Use a "
            "power mode with every core (`sudo nvpmodel -p --verbose` lists them), or our wheel."
        )
    return Finding("crash", message, receipt.install_command(same_wheel=False))
