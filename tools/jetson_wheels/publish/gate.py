"""What a file must be before `publish` or a release lets it out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ort_jetson.manifest import Manifest

from ..audit import audit
from ..audit.libraries import Places
from ..audit.package_rules import claim_of, target_of
from ..spec.label import Label
from ..spec.outputs import Outputs
from ..system.project import say


def _made_otherwise(manifest: Manifest) -> list[str]:
    """What changes a wheel and leaves its name as it is."""
    found = [f"--cmake-define {name}" for name in manifest.build.get("cmake_defines", [])]
    if manifest.build.get("pinned") is False:
        found.append("an unpinned source, from which patches may have been left out")
    return found


def unofficial(wheel: Path) -> Iterator[str]:
    if how := _made_otherwise(Manifest.from_wheel(wheel)):
        yield (
            f"{wheel.name} has a release's name, but was built with {' and '.join(how)}. "
            "Build it the plain way, or pass --allow-partial."
        )


def check(
    wheels: Iterable[Path], places: Places, *, allow_partial: bool
) -> tuple[list[str], list[str]]:
    """The problems of these wheels and their C packages, and what the audit could not judge."""
    problems, unchecked = [], []
    for wheel in wheels:
        target, label = target_of(wheel), Label.of(claim_of(wheel).version)
        if label and (lacks := label.lacks(target)) and not (allow_partial and label.gpu):
            problems.append(
                f"{wheel.name} lacks {' and '.join(lacks)}, which {target.name} promises. "
                "Build the full wheel, or pass --allow-partial."
            )
            continue
        for package in filter(Path.is_file, Outputs.of(wheel).audited):
            report = audit(package, target, places)
            problems += [f"{package.name}: {problem}" for problem in report.problems]
            unchecked += [f"{package.name}: {note}" for note in report.unchecked]
            if not report.problems:
                say(f"{package.name} passed the audit\n{report}".strip())
        if not allow_partial:
            problems += unofficial(wheel)
    return problems, unchecked
