"""Gathers the files that were built and tested. It never builds or changes one."""

import json
import shutil
from pathlib import Path

from ...audit.libraries import Places
from ...package import helper_dist
from ...provision import host
from ...spec.outputs import WHEELS, Outputs
from ...spec.targets import Target
from ...system import files
from ...system.cache import Cache
from ...system.errors import refuse
from ...system.project import say
from .. import gate
from . import sbom


def assemble(wheelhouse: Path, out: Path, required: list[Target], *, allow_partial: bool) -> None:
    wheels = sorted(wheelhouse.glob(f"*/{WHEELS}"))
    made = sorted({path for wheel in wheels for path in Outputs.of(wheel).present()})
    absent = [t.name for t in required if not any(w.parent.name == t.name for w in wheels)]
    problems = [f"{wheelhouse} has no wheel for {name}" for name in absent]
    places = Places(host.inspect(), Cache.locate(), {})
    refused, unchecked = gate.check(wheels, places, allow_partial=allow_partial)
    problems += refused
    if out.exists() and any(out.iterdir()) and not (out / "SHA256SUMS").exists():
        problems.append(f"{out} holds other files; give --out a new folder")
    refuse("The release is refused", problems)
    with files.new_folder(out) as staged:
        for path in made:
            shutil.copyfile(path, staged / path.name)
        helper_dist.build(staged)
        if unchecked:
            (staged / "unchecked.txt").write_text("".join(f"{note}\n" for note in unchecked))
        (staged / "sbom.cdx.json").write_text(json.dumps(sbom.describe(wheels), indent=1) + "\n")
        sums = "".join(f"{files.sha256(p)}  {p.name}\n" for p in sorted(staged.iterdir()))
        (staged / "SHA256SUMS").write_text(sums)
    say(sums + f"The release is in {out}")
