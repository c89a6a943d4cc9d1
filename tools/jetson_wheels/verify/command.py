"""`nox -s verify`."""

import platform
from pathlib import Path

from ort_jetson.manifest import CPU, CUDA

from .. import options, targets
from ..audit.command import add_roots, roots_of, target_of
from ..cache import Cache
from ..errors import UsageError
from ..project import ROOT, say
from . import checks, operators
from .python import Subject


def _newest(target: str | None) -> Path:
    folder = targets.get(target).name if target else "*"
    built = list((ROOT / "wheelhouse").glob(f"{folder}/*-cp3*.whl"))
    if not built:
        raise UsageError("The wheelhouse has no such wheel. Build one, or give a wheel's path.")
    return max(built, key=lambda path: path.stat().st_mtime)


def main(argv: list[str]) -> int:
    parser = options.Parser("verify", "Install a wheel in its target's Python, and run it.")
    add = parser.add_argument
    add("wheel", nargs="?", type=Path, help="default: the newest in the wheelhouse")
    add("--target", help="default: the one in the wheel's version")
    add("--conformance", action="store_true", help="also run onnx's backend node tests")
    add("--model", type=Path, action="append", default=[], help="also compare with PyPI's wheel")
    add("--operators", action="store_true", help="also compare its kernels with ORT's list")
    add("--numpy", choices=["1", "2"], default="2", help="NumPy's major version (default: 2)")
    add("--gpu", action="store_true", help="run on this machine's GPU, and fail without one")
    add("--offline", action="store_true", help="use only what the cache holds")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    wheel = parsed.wheel or _newest(parsed.target)
    target = target_of(wheel, parsed.target)
    if parsed.gpu and platform.machine() != target.machine:
        raise UsageError(f"QEMU has no GPU. Use --gpu on a machine with {target.title}.")
    provider = CUDA if parsed.gpu else CPU
    numpy = "numpy1" if parsed.numpy == "1" else "numpy"
    say(wheel.name)
    cache = Cache.locate(offline=parsed.offline)
    if parsed.operators:
        operators.compare(wheel, target, cache)
    with Subject(wheel, target, cache, roots_of(parsed), numpy) as subject:
        checks.basic(subject, gpu=parsed.gpu)
        for model in parsed.model:
            checks.same_as_reference(subject, model, provider)
        if parsed.conformance:
            checks.conformance(subject, provider)
    return 0
