"""Exact, hashed pins for a project's own lock file."""

from __future__ import annotations

import json

from .. import versions
from ..errors import Error
from .catalog import Catalog
from .choose import select


def pins(catalog: Catalog, target: str, version: str | None, style: str) -> str:
    wheels = select(catalog.gpu_wheels, target, version)
    newest = wheels[0]
    manifest, empty = catalog.manifest(newest), catalog.empty_wheel(newest)
    if empty is None:
        raise Error(
            f"the index lacks the empty onnxruntime {newest.version}, without which a lock would "
            "bring in the CPU wheel\nPublish the whole wheelhouse, with both wheels."
        )
    platform = f"sys_platform == 'linux' and platform_machine == '{manifest.machine}'"
    by_python = {w.python: w for w in wheels if w.version == newest.version}
    tags = sorted(by_python, key=lambda tag: versions.numbers(_dotted(tag)))
    # The last range is open, so that a later Python on the device fails to install, and does
    # not get the CPU wheel without a word.
    ranges = [f"== '{_dotted(tag)}'" for tag in tags[:-1]] + [f">= '{_dotted(tags[-1])}'"]
    marked = [
        (by_python[tag], f"{platform} and python_version {span}") for tag, span in zip(tags, ranges)
    ]
    either = " or ".join(f"python_version {span}" for span in ranges)
    marked.append((empty, f"{platform} and {f'({either})' if tags[1:] else either}"))

    lines = [f"# ONNX Runtime {newest.version} for {manifest.title or manifest.target}"]
    if style == "requirements":
        for wheel, marker in marked:
            lines.append(f"{wheel.project} @ {wheel.url} ; {marker} \\")
            lines.append(f"    --hash=sha256:{catalog.digest(wheel)}")
        return "\n".join(lines)
    lines += ["[tool.uv]", "constraint-dependencies = ["]
    for wheel, marker in marked:
        requirement = f"{wheel.project} @ {wheel.url}#sha256={catalog.digest(wheel)} ; {marker}"
        lines.append(f"    {json.dumps(requirement, ensure_ascii=False)},")
    return "\n".join([*lines, "]"])


def _dotted(tag: str) -> str:
    return f"{tag[2:3]}.{tag[3:]}"
