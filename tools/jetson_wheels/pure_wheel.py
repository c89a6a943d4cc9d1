"""Writes small archives whose bytes depend on their content alone.

An index refuses a known name with other bytes, so these must not vary with the time, the umask
or the version of zlib. That is why nothing in them is compressed.
"""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from . import files

_WHEEL = b"Wheel-Version: 1.0\nGenerator: jetson-wheels\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def archive(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = 3, 0o100644 << 16
            target.writestr(info, data)
    return buffer.getvalue()


def write(
    out: Path,
    name: str,
    version: str,
    metadata: Iterable[tuple[str, str]],
    members: Mapping[str, bytes] | None = None,
    dist_info: Mapping[str, bytes] | None = None,
) -> Path:
    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    fields = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version), *metadata]
    described = {
        "METADATA": "".join(f"{key}: {value}\n" for key, value in fields).encode(),
        "WHEEL": _WHEEL,
        **(dist_info or {}),
    }
    content = {**(members or {}), **{f"{stem}.dist-info/{n}": d for n, d in described.items()}}
    rows = [f"{member},sha256={_digest(data)},{len(data)}\n" for member, data in content.items()]
    record = f"{stem}.dist-info/RECORD"
    content[record] = "".join([*rows, f"{record},,\n"]).encode()
    path = out / f"{stem}-py3-none-any.whl"
    files.write(path, archive(content))
    return path


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
