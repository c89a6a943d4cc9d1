"""What a file must be before `publish` or a release lets it out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..audit import audit
from ..audit.libraries import Places
from ..audit.package_rules import claim_of, target_of
from ..spec.label import Label
from ..system.project import say


def problems(packages: Iterable[Path], places: Places, *, allow_partial: bool) -> Iterator[str]:
    for package in packages:
        target, label = target_of(package), Label.of(claim_of(package).version)
        if label and (lacks := label.lacks(target)) and not (allow_partial and label.gpu):
            yield (
                f"{package.name} lacks {' and '.join(lacks)}, which {target.name} promises. "
                "Build the full wheel, or pass --allow-partial."
            )
        elif (report := audit(package, target, places)).problems:
            yield from (f"{package.name}: {problem}" for problem in report.problems)
        else:
            say(f"{package.name} passed the audit")
