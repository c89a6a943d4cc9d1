"""`nox -s release`."""

import json
import shutil
from pathlib import Path

from ...audit.libraries import Places
from ...package import helper_dist
from ...provision import host
from ...spec import options, targets
from ...spec.outputs import TARBALL, WHEELHOUSE, WHEELS, Outputs
from ...spec.targets import Target
from ...system import files
from ...system.cache import Cache
from ...system.errors import refuse
from ...system.project import ROOT, say
from .. import container, gate
from . import sbom

RUNNERS = {"container": "ubuntu-24.04-arm", "cross": "ubuntu-24.04"}


def _job(target: Target, route: str) -> dict[str, object]:
    # A Python too old for the container still gains from the Arm runner: nvcc is JetPack's own.
    route = route if target.machine == "aarch64" else "cross"
    contained = route == "container" and container.supports(target, target.python)
    return {
        "target": target.name,
        "runner": RUNNERS[route],
        "route": "--container" if contained else "",
        "tensorrt": "required" if target.tensorrt else "off",
        "experimental": target.experimental,
    }


def matrix(route: str) -> dict[str, object]:
    return {"include": [_job(target, route) for target in targets.all_targets()]}


def assemble(wheelhouse: Path, out: Path, required: list[Target], *, allow_partial: bool) -> None:
    """Gathers the files that were built and tested. It never builds or changes one."""
    wheels = sorted(wheelhouse.glob(f"*/{WHEELS}"))
    made = sorted({path for wheel in wheels for path in Outputs.of(wheel).present()})
    absent = [t.name for t in required if not any(w.parent.name == t.name for w in wheels)]
    problems = [f"{wheelhouse} has no wheel for {name}" for name in absent]
    packages = [*wheels, *(path for path in made if TARBALL.fullmatch(path.name))]
    places = Places(host.inspect(), Cache.locate(), {})
    problems += gate.problems(packages, places, allow_partial=allow_partial)
    if out.exists() and any(out.iterdir()) and not (out / "SHA256SUMS").exists():
        problems.append(f"{out} holds other files; give --out a new folder")
    refuse("The release is refused", problems)
    with files.new_folder(out) as staged:
        for path in made:
            shutil.copyfile(path, staged / path.name)
        helper_dist.build(staged)
        (staged / "sbom.cdx.json").write_text(json.dumps(sbom.describe(wheels), indent=1) + "\n")
        sums = "".join(f"{files.sha256(p)}  {p.name}\n" for p in sorted(staged.iterdir()))
        (staged / "SHA256SUMS").write_text(sums)
    say(sums + f"The release is in {out}")


def main(argv: list[str]) -> int:
    parser = options.Parser("release", "List the build jobs, or gather what they made.")
    add = parser.add_argument
    add("step", choices=["matrix", "assemble"])
    add("--route", choices=list(RUNNERS), default="container", help="for matrix: how to build")
    add("--wheelhouse", type=Path, default=WHEELHOUSE, metavar="DIR")
    add("--out", type=Path, default=ROOT / "dist", metavar="DIR")
    add("--target", action="append", help="must be there (default: all that are not experimental)")
    add(
        "--allow-partial",
        action="store_true",
        help="accept wheels without TensorRT or flash attention",
    )
    parsed = parser.parse_args(argv)
    if parsed.step == "matrix":
        say(json.dumps(matrix(parsed.route)))
    else:
        stable = [target for target in targets.all_targets() if not target.experimental]
        required = list(map(targets.get, parsed.target)) if parsed.target else stable
        assemble(
            parsed.wheelhouse, parsed.out.resolve(), required, allow_partial=parsed.allow_partial
        )
    return 0
