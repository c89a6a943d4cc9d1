"""`doctor` on a stand-in GPU build, for faults that PyPI's wheels cannot show without a GPU."""

import json
import os
import shutil
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from machine_roots import write
from ort_jetson.board.driver import Driver
from ort_jetson.board.machine import detect
from ort_jetson.board.rootfs import RootFS
from ort_jetson.doctor import host
from ort_jetson.manifest import CPU, CUDA, TENSORRT
from small_files import gpu_wheel, library, manifest


def test_a_healthy_machine(gpu_env):
    report = gpu_env.doctor("model.onnx")
    assert (report["status"], report["gpu_ran"], report["findings"]) == ("ok", True, {})
    assert report["providers"] == {TENSORRT: "ok", CUDA: "ok", CPU: "ok"}
    assert (report["driver"]["sm"], report["driver"]["cuda"]) == (90, "12.6")
    assert report["model"]["nodes"] == {CUDA: 3}


def test_no_gpu_is_an_error_unless_asked_for(gpu_env):
    assert gpu_env.doctor(code=4, STAND_IN_GPU="")["status"] == "no-gpu"
    failing = gpu_env.doctor(code=4, STAND_IN_GPU='{"status": 100}')
    assert failing["driver"]["error"] == "cuInit failed with CUDA_ERROR_NO_DEVICE"
    report = gpu_env.doctor("--no-gpu", STAND_IN_GPU="")
    assert (report["status"], report["gpu_ran"]) == ("untested", False)


def test_nothing_installed(env):
    assert list(env.doctor(code=3)["findings"]) == ["not-installed"]


@pytest.mark.parametrize(
    ("fault", "code", "finding", "words"),
    [
        ("import-crash", 3, "crash", "signal 11"),
        ("run-crash", 3, "crash", "signal 6"),
        ("wrong", 3, "wrong-result", "got it wrong"),
        ("raise:CUDA error cudaErrorNoKernelImageForDevice", 3, "wrong-sm", "NoKernelImage"),
        ("raise:CUDA failure 2: out of memory", 3, "out-of-memory", "shares with the CPU"),
        ("say:CUDA driver version is insufficient", 3, "old-driver", "older than"),
        ("say:something new", 5, "cpu-fallback", "something new"),
        (
            "say:Unable to load any of {libcudnn_graph.so.9.3.0, libcudnn_graph.so.9}",
            3,
            "missing-library",
            "libcudnn_graph.so.9 (apt package libcudnn9-cuda-12)",
        ),
    ],
)
def test_a_run_that_goes_wrong(gpu_env, fault, code, finding, words):
    report = gpu_env.doctor(code=code, STAND_IN=fault)
    assert (list(report["findings"]), report["gpu_ran"]) == ([finding], False)
    assert words in report["findings"][finding]["message"]


def test_a_hang(gpu_env):
    assert list(gpu_env.doctor("--timeout=1", code=3, STAND_IN="import-hang")["findings"]) == [
        "hang"
    ]


def test_nodes_on_the_cpu_are_named_with_the_reason(gpu_env):
    report = gpu_env.doctor("model.onnx", code=5, STAND_IN="partial")
    assert report["model"]["cpu_nodes"] == [{"op": "Conv", "name": "conv", "reason": "no-kernel"}]
    assert "Conv (conv): CUDA has no kernel" in report["findings"]["cpu-nodes"]["message"]


def test_a_leftover_extension_is_named_and_its_fix_works(gpu_env):
    stray = f"onnxruntime/capi/onnxruntime_pybind11_state{EXTENSION_SUFFIXES[0]}"
    write(gpu_env.site, {stray: library(), stray.replace("cpython-3", "cpython-2"): library()})
    finding = gpu_env.doctor("--no-gpu", code=3)["findings"]["shadowing-extension"]
    assert finding["message"].startswith(str(gpu_env.site / stray))
    gpu_env.run("sh", "-c", finding["fix"])
    assert gpu_env.doctor("--no-gpu")["findings"] == {}


def test_a_copy_earlier_on_the_path(gpu_env, tmp_path):
    gpu_env.pip("install", "--target", tmp_path / "first", "onnxruntime==1.22.0")
    path = f"{gpu_env.variables['PYTHONPATH']}:{tmp_path}/first"
    finding = gpu_env.doctor("--no-gpu", code=3, PYTHONPATH=path)["findings"]["shadowed"]
    gpu_env.run("sh", "-c", finding["fix"])
    assert gpu_env.doctor("--no-gpu", PYTHONPATH=path)["findings"] == {}


@pytest.mark.parametrize("content", [None, b""])
def test_a_missing_or_empty_library_two_levels_down(gpu_env, tmp_path, content):
    folder = shutil.copytree(gpu_env.variables["LD_LIBRARY_PATH"], tmp_path / "lib")
    write(folder, {"libnvinfer.so.10": library(["libcudla.so.1"])})
    write(folder, {"libcudla.so.1": library(["libnvdla_compiler.so"])})
    if content is not None:
        write(folder, {"libnvdla_compiler.so": content})
    report = gpu_env.doctor(code=3, LD_LIBRARY_PATH=folder, STAND_IN="no-tensorrt")
    assert report["providers"] == {TENSORRT: "failed", CUDA: "ok", CPU: "ok"}
    (finding,) = report["findings"].values()
    assert "libnvinfer.so.10 > libcudla.so.1" in finding["message"]
    again = "" if content is None else "--reinstall "
    assert finding["fix"] == f"sudo apt install {again}nvidia-l4t-dla-compiler"
    # In `docker build`, the driver's libraries are expected to be absent.
    assert gpu_env.doctor("--no-gpu", LD_LIBRARY_PATH=folder)["findings"] == {}


def test_a_library_that_has_moved(gpu_env):
    folder = gpu_env.site / "nvidia/all/lib"
    shutil.copytree(gpu_env.variables["LD_LIBRARY_PATH"], folder)
    fix = gpu_env.doctor("--no-gpu", code=3, LD_LIBRARY_PATH="")["findings"]["library-path"]["fix"]
    gpu_env.run("sh", "-c", f"{fix}; python -m ort_jetson doctor --no-gpu", LD_LIBRARY_PATH="")


def test_somebody_elses_wheel_for_another_jetpack_and_gpu(env, tmp_path):
    other = manifest("1.18.0", sms=[72], providers={CUDA: ["libnvinfer.so.8"]})
    env.pip("install", gpu_wheel(tmp_path, other, with_manifest=False))
    findings = env.doctor(code=3, STAND_IN="say:Failed to load library")["findings"]
    assert list(findings) == ["wrong-sm", "wrong-jetpack", "missing-library"]
    assert "kernels for SM 72, and this GPU is SM 90" in findings["wrong-sm"]["message"]
    assert "wants libnvinfer.so.8, not libnvinfer.so.10" in findings["wrong-jetpack"]["message"]
    assert "apt package libnvinfer8" in findings["missing-library"]["message"]


def test_an_old_driver_is_a_warning_until_a_run_fails(gpu_env):
    old = json.dumps({"cuda": 11040})
    assert gpu_env.doctor(STAND_IN_GPU=old)["findings"]["old-driver"]["severity"] == "warning"
    findings = gpu_env.doctor(code=3, STAND_IN_GPU=old, STAND_IN="raise:failure 801")["findings"]
    assert list(findings) == ["old-driver"]


@pytest.fixture
def orin(tmp_path, bare):
    files = {"etc/nv_tegra_release": "# R36 (release), REVISION: 3.0,", "dev/nvmap": ""}
    write(tmp_path, files).joinpath("dev/nvmap").chmod(0o660)
    return tmp_path


def test_a_hosts_driver_older_than_the_containers_cuda(orin):
    write(orin, {".dockerenv": "", "usr/local/cuda/version.txt": "CUDA Version 12.6.1"})
    finding = host.old_driver(Driver(True, "12.2"), "12", detect(orin), "fix")
    assert "host's driver serves CUDA 12.2, and this container has CUDA 12.6" in finding.message
    assert host.old_driver(Driver(True, "12.6"), "12", detect(orin), "fix") is None


def test_a_container_without_nvidias_runtime(orin):
    write(orin, {".dockerenv": ""})
    finding = host.why_no_gpu(Driver(error="libcuda.so.1: file too short"), detect(orin))
    assert finding.code == "container-runtime"
    assert finding.fix.startswith("docker run --runtime nvidia")


def test_a_user_outside_the_devices_group(orin, monkeypatch):
    status = (orin / "dev/nvmap").stat()
    assert host.no_permission(RootFS(orin), status.st_uid + 1, [status.st_gid]) == {}
    monkeypatch.setattr(os, "geteuid", lambda: status.st_uid + 1)
    monkeypatch.setattr(os, "getegid", lambda: status.st_gid + 1)
    monkeypatch.setattr(os, "getgroups", list)
    finding = host.why_no_gpu(Driver(True, error="cuInit failed"), detect(orin))
    assert finding.code == "permission"
    assert finding.fix == f'sudo usermod -aG {(orin / "dev/nvmap").group()} "$USER"'
