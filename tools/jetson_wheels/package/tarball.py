"""The C and C++ package, made of the wheel's own libraries."""

import shutil
from pathlib import Path

from ort_jetson.manifest import FILE_NAME, Manifest

from ..system import wheels
from ..system.project import ROOT, read_text

TEMPLATES = {
    "onnxruntimeConfig.cmake": "lib/cmake/onnxruntime",
    "onnxruntimeConfigVersion.cmake": "lib/cmake/onnxruntime",
    "libonnxruntime.pc": "lib/pkgconfig",
}


def make(package: Path, headers: Path, manifest: Manifest, tarball: Path) -> None:
    """`package` is the unpacked wheel's `onnxruntime` folder."""
    top = tarball.with_name(tarball.name.removesuffix(".tar.gz"))
    version = manifest.version.partition("+")[0]
    major = version.split(".")[0]
    shutil.copytree(headers, top / "include")
    (top / "lib").mkdir()
    for library in package.glob("capi/lib*.so*"):
        shutil.copyfile(library, top / "lib" / library.name)
    (top / f"lib/libonnxruntime.so.{major}").symlink_to(f"libonnxruntime.so.{version}")
    (top / "lib/libonnxruntime.so").symlink_to(f"libonnxruntime.so.{major}")
    for name in ("LICENSE", "ThirdPartyNotices.txt"):
        shutil.copyfile(package / name, top / name)
    (top / FILE_NAME).write_text(manifest.to_json())
    for name, folder in TEMPLATES.items():
        text = read_text(ROOT / "cmake/package" / f"{name}.in")
        (top / folder).mkdir(parents=True, exist_ok=True)
        (top / folder / name).write_text(
            text.replace("@VERSION@", version).replace("@MAJOR@", major)
        )
    wheels.pack_tar(top, tarball)
