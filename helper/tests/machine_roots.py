"""Real devices' reports (machines/*.json, each with its source) as file systems to detect."""

import json
import shlex
from pathlib import Path

_FOLDER = Path(__file__).with_name("machines")
NAMES = sorted(path.stem for path in _FOLDER.glob("*.json"))


def _report(name):
    return json.loads((_FOLDER / f"{name}.json").read_text())


def expected(name):
    """The right `l4t`, `jetpack` and `sm`."""
    return _report(name)["expect"]


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def materialise(name, folder):
    """Write the machine's files into `folder`, and return it.

    Put `folder / "bin"` first on PATH: its nvidia-smi answers as that machine's does, or fails,
    so that a GPU in the computer that runs the tests stays out of them.
    """
    report, root = _report(name), Path(folder)
    write(root, report["files"])
    write(root, dict.fromkeys(report.get("libraries", ()), "stand-in"))
    if "packages" in report:
        stanzas = [
            f"Package: {package}\nStatus: install ok installed\nVersion: {version}\n"
            for package, version in report["packages"].items()
        ]
        write(root, {"var/lib/dpkg/status": "\n".join(stanzas)})
    if "python" in report:
        python = "python" + report["python"].rpartition(".")[0]
        write(root, {f"usr/bin/{python}": "stand-in"})
        (root / "usr/bin/python3").symlink_to(python)
    answer = f"echo {shlex.quote(report['nvidia_smi'])}" if "nvidia_smi" in report else "exit 9"
    write(root, {"bin/nvidia-smi": f"#!/bin/sh\n{answer}\n"})
    (root / "bin/nvidia-smi").chmod(0o755)
    return root
