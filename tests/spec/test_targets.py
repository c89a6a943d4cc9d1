"""`ort-jetson install` on real machines' files, with a wheel for each table of targets.toml."""

import pytest

import machine_roots
import small_files
from jetson_wheels.spec import targets
from ort_jetson.cli import main
from ort_jetson.manifest import CUDA

# None where the files do not settle it, or where no target serves the machine.
RIGHT = {
    "agx-orin-r39.2": "jp72",
    "dgx-spark": "sbsa",
    "orin-nano-r36.5": "jp62",
    "orin-nano-seeed-r36.4.3": "jp62",
    "orin-nx-r36.2": "jp60",
    "thor-r38.2": "jp70",
    "xavier-nx-r35.3.1": "jp51",
}


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    for target in targets.all_targets():
        facts = {name: getattr(target, name) for name in ("machine", "glibc", "l4t", "cuda", "sms")}
        manifest = small_files.manifest(
            f"1.21.0+{target.name}.1",
            python=targets.python_tag(target.python),
            providers={CUDA: list(target.libraries)},
            packages=target.libraries,
            **facts,
        )
        small_files.wheel_pair(folder / target.name, manifest)
    return folder


@pytest.mark.parametrize("name", machine_roots.NAMES)
def test_install_picks_the_right_wheel_or_none(name, wheelhouse, tmp_path, monkeypatch, capsys):
    root, right = machine_roots.materialise(name, tmp_path), RIGHT.get(name)
    monkeypatch.setenv("PATH", str(root / "bin"))
    if right:
        target = targets.get(right)
        files = {f"usr/lib/{soname}": "x" for soname in target.libraries}
        machine_roots.write(
            root, {**files, "usr/local/cuda/version.txt": f"CUDA Version {target.cuda}.1"}
        )
    code = main(["install", "--dry-run", f"--root={root}", f"--index={wheelhouse}"])
    chose = f"Chose onnxruntime_gpu-1.21.0+{right}.1-" in capsys.readouterr().out
    assert (code, chose) == ((0, True) if right else (6, False))
