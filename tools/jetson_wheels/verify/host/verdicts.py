"""Holds the differences from the newest release's schemas to the table that judges them."""

import json
import shutil
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ...system import processes
from ...system.project import read_toml
from ..cases import schemas
from ..cases.regression import Regression
from ..cases.schemas import Schema
from ..target import schemas as describer

Schemas = dict[str, Schema]
Table = dict[str, Any]
REFUSED, VERDICTS = "refused", ("refused", "right", "unused")


def path_of(line: str) -> Path:
    return Path(__file__).with_name("lines") / line / "verdicts.toml"


def read(line: str) -> Table:
    return read_toml(path_of(line))


def errors(line: str) -> list[tuple[str, str]]:
    """The errors that the differential test excuses: the pattern of their cases, and words."""
    table = read(line)["errors"] if path_of(line).exists() else {}
    return [(pattern, words) for pattern, listed in table.items() for words in listed]


def schemas_in(python: list[str], scratch: Path) -> Schemas:
    # A copy, so that the modules beside it do not come before Python's own.
    script, out = shutil.copy(describer.__file__, scratch), scratch / "schemas.json"
    processes.run([*python, script, out])
    return schemas.by_name(json.loads(out.read_text()))


def _verdict(table: Table, title: str, what: str) -> str:
    for verdict in VERDICTS:
        for pattern, listed in table[verdict].items():
            if what in listed and fnmatchcase(title, pattern):
                return verdict
    return ""


def differences(ours: Schemas, newest: Schemas) -> Iterator[tuple[str, str]]:
    for title in sorted(newest):
        for what in sorted(
            schemas.differences(schemas.in_force(ours, newest[title]), newest[title])
        ):
            yield title, what


def unjudged(table: Table, ours: Schemas, newest: Schemas) -> list[str]:
    """The lines that the table lacks."""
    found = [
        f'"{title}" = ["{what}"]'
        for title, what in differences(ours, newest)
        if not _verdict(table, title, what)
    ]
    # Our own declarations of the newer opsets have no text, and opsets.toml judges onnx's.
    described: dict[str, list[tuple[Schema, Schema]]] = {}
    for title in sorted(ours.keys() & newest.keys()):
        if ours[title]["text"] and not title.startswith("com.ms.internal"):
            described.setdefault(title.rpartition("-")[0], []).append((ours[title], newest[title]))
    for name, pairs in described.items():
        if (mark := schemas.new_wording(pairs)) and table["wording"].get(name) != mark:
            found.append(f'"{name}" = "{mark}"')
    return found


def refusals(table: Table, ours: Schemas, newest: Schemas) -> Iterator[Regression]:
    for title, what in differences(ours, newest):
        if _verdict(table, title, what) == REFUSED:
            yield from schemas.refusals(
                title, schemas.in_force(ours, newest[title]), newest[title], what
            )
