import os
import zipfile
from pathlib import Path

import pytest
from packaging.metadata import Metadata

from jetson_wheels.package import empty_wheel
from jetson_wheels.publish.index import wheelhouse
from jetson_wheels.system.errors import BuildError

GPU = "onnxruntime_gpu-1.21.0+jp62.cuda.1-{0}-{0}-manylinux_2_35_aarch64.whl"


def test_it_requires_exactly_its_gpu_wheel_and_owns_no_files(tmp_path):
    path = empty_wheel.build(Path(GPU.format("cp310")), tmp_path)
    assert path == tmp_path / "onnxruntime-1.21.0+jp62.cuda.1-py3-none-any.whl"
    metadata = Metadata.from_email(wheelhouse.metadata(path))
    assert list(map(str, metadata.requires_dist)) == ["onnxruntime-gpu==1.21.0+jp62.cuda.1"]
    with zipfile.ZipFile(path) as archive:
        assert all(".dist-info/" in name for name in archive.namelist())


def test_every_python_gets_the_same_bytes_whatever_the_umask(tmp_path):
    first = empty_wheel.build(Path(GPU.format("cp310")), tmp_path / "a")
    umask = os.umask(0o077)
    try:
        second = empty_wheel.build(Path(GPU.format("cp312")), tmp_path / "b")
    finally:
        os.umask(umask)
    assert first.read_bytes() == second.read_bytes()
    with zipfile.ZipFile(first) as archive:
        assert {info.date_time[0] for info in archive.infolist()} == {1980}


@pytest.mark.parametrize(
    "name",
    [
        "onnxruntime-1.21.0+jp62.cpu.1-cp310-cp310-linux_aarch64.whl",
        "onnxruntime_gpu-1.21.0-cp310-cp310-linux_aarch64.whl",
        "onnxruntime_gpu.whl",
    ],
)
def test_only_our_gpu_wheels_have_one(name, tmp_path):
    with pytest.raises(BuildError, match="onnxruntime-gpu wheel"):
        empty_wheel.build(Path(name), tmp_path)
