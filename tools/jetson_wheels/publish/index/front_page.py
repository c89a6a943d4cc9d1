"""The page for people: which line to copy for which JetPack."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

from packaging.version import Version

from ort_jetson.index.listing import EMPTY_PROJECT, GPU_PROJECT
from ort_jetson.manifest import TENSORRT, Manifest

from ...system.project import read_text
from .catalog import Entry

# The page's script fills these in, because only the browser knows where the index is served.
_HERE = '<span class="here">INDEX_URL</span>'
_URL = '<span class="url">INDEX_URL</span>'
_INSTALL = (
    f'<span class="fetch">wget -O ort-jetson.pyz {_HERE}/ort-jetson.pyz &amp;&amp; '
    f"python3 ort-jetson.pyz</span> install --index {_HERE}"
)


def render(entries: Sequence[Entry]) -> str:
    ours = [entry for entry in entries if entry.project == GPU_PROJECT]
    ours.sort(key=lambda entry: (Version(entry.version), entry.filename), reverse=True)
    targets = {target for entry in ours for target in entry.targets}
    ordered = sorted(targets, key=lambda name: (name.startswith("jp"), name), reverse=True)
    sections = [_section(name, [e for e in ours if name in e.targets]) for name in ordered]
    template = Template(read_text(Path(__file__).with_suffix(".html")))
    return template.substitute(install=_INSTALL, sections="\n".join(sections))


def _section(target: str, entries: Sequence[Entry]) -> str:
    wheels = [entry for entry in entries if entry.manifest]
    current = [entry for entry in wheels if not entry.yanked]
    manifest = Manifest.from_dict((current or wheels)[0].manifest)
    lines = [f"<h2>{escape(manifest.title or target)}</h2>"]
    if current:
        version = current[0].version
        tags = {Manifest.from_dict(e.manifest).python for e in current if e.version == version}
        pythons = sorted((f"3.{tag.removeprefix('cp3')}" for tag in tags), key=Version)
        facts = [
            f"L4T {', '.join(manifest.l4t)}" if manifest.l4t else manifest.machine,
            f"Python {', '.join(pythons)}",
            f"CUDA {manifest.cuda}",
            "TensorRT" if TENSORRT in manifest.providers else "no TensorRT",
            *([] if manifest.flash_attention else ["no flash attention"]),
        ]
        pins = escape(f"{GPU_PROJECT}=={version} {EMPTY_PROJECT}=={version}")
        lines += [
            f"<p><b>{escape(version)}</b>: {escape(' · '.join(facts))}</p>",
            "<p>In a Dockerfile, where there is no GPU to detect:</p>",
            f"<pre>{_INSTALL} --target {escape(target)}</pre>",
            "<p>With pip alone, in an environment that has no onnxruntime yet:</p>",
            f"<pre>pip install --extra-index-url {_URL}/{escape(target)}/ {pins}</pre>",
        ]
    else:
        lines.append("<p>Every wheel for this target has been yanked.</p>")
    lines += ["<details><summary>Every wheel, tarball and .deb</summary><ul>"]
    return "\n".join([*lines, *map(_item, entries), "</ul></details>"])


def _item(entry: Entry) -> str:
    notes = [entry.summary, f"{entry.size / 1e6:.1f} MB, sha256 {entry.sha256}"]
    if entry.yanked:
        notes.insert(0, "Yanked" if entry.yanked is True else f"Yanked: {entry.yanked}")
    name = f"<s>{escape(entry.filename)}</s>" if entry.yanked else escape(entry.filename)
    small = "".join(f"<small>{escape(note)}</small>" for note in notes if note)
    return f'<li><a href="{escape(entry.url)}">{name}</a>{small}</li>'
