"""A real GPU wheel on a pretended GPU, whose NVIDIA libraries are compiled here and do nothing.

Loading, option parsing, placement and every error text are ORT's own. A run's numbers come from
the CPU (stand_in/cpu_twin.py). $RIG_WHEEL, a requirement or a wheel's path, tries another wheel:
the slow run names PyPI's newest there, and `nox -s verify` the one that was built.
"""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from environments import ORT_RELEASE, PACKAGE, Environment, from_pypi
from ort_jetson.system.versions import numbers
from ort_jetson.wheels.features import NEWER_OPSETS
from ort_jetson.wheels.manifest import FILE_NAME, Manifest
from small_files import STAND_IN

WHEEL = os.environ.get("RIG_WHEEL", f"onnxruntime-gpu=={ORT_RELEASE}")
_PRELUDE = """
#include <stdlib.h>
#include <string.h>
/* Two of TensorRT's objects, whose methods all answer alike: the parser takes no node. */
static long zero(void) { return 0; }
static void *zeros[512] = {[0 ... 511] = zero}, *idle[2] = {zeros, idle};
static long make(void) { return (long) idle; }
static void *makers[512] = {[0 ... 511] = make}, *builder[2] = {makers, builder};
"""
_ALLOCATE = "*(void **) a = aligned_alloc(256, b + 256 & ~255); return 0;"
_BODIES = {
    "cudaMalloc|cudaMallocHost|cudaHostAlloc": _ALLOCATE,
    "cudaMemcpy(Async)?": "memmove((void *) a, (void *) b, c); return 0;",
    "cudaGetDevice|cuDeviceGet": "*(int *) a = 0; return 0;",
    "cudaGetDeviceCount": "*(int *) a = 1; return 0;",
    "cudaGetDeviceProperties.*": "int *p = memset((void *) a, 0, 728); p[90] = 9; return 0;",
    "cud(a|nn)GetError(String|Name)": 'return (long) ((int) a == 2 ? "out of memory" : "error");',
    "cudnnGetVersion": "return 90300;",
    "cublas(Lt)?Create(_v2)?|cudnnCreate|cudaStreamCreateWithFlags": "*(long *) a = 8; return 0;",
    "createInferBuilder.*": "return (long) builder;",
    "create(InferRuntime|NvOnnxParser).*|get(Builder)?PluginRegistry": "return (long) idle;",
    "cuDriverGetVersion|cudaRuntimeGetVersion": "*(int *) a = CUDA * 1000 + 60; return 0;",
    "cuDeviceGetName": 'strcpy((char *) a, "Idle"); return 0;',
    "cuDeviceTotalMem_v2": "*(long *) a = 8L << 30; return 0;",
    "cuDeviceGetAttribute": "*(int *) a = (int) b == 76 ? 0 : 9; return 0;",
    "cuGetErrorName": '*(char **) b = (int) a == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : '
    '(int) a == 34 ? "CUDA_ERROR_STUB_LIBRARY" : "CUDA_ERROR_UNKNOWN"; return 0;',
}
ORIN = {"cuDeviceGetAttribute": "*(int *) a = (int) b == 76 ? 7 : 8; return 0;"}
_DRIVER = "cuInit cuDriverGetVersion cuDeviceGet cuDeviceGetName cuDeviceTotalMem_v2 \
    cuDeviceGetAttribute cuGetErrorName cuFuncSetAttribute cuLinkComplete cuModuleUnload \
    cuLinkDestroy cuModuleLoadData cuLinkCreate_v2 cuModuleGetFunction cuLinkAddFile_v2 \
    cuLinkAddData_v2 cuLaunchCooperativeKernel cuLaunchKernel cuFuncSetCacheConfig"
# Which library has a function that the wheel names without a symbol version.
_HOMES = {
    "libcuda.": "cu[A-Z]",
    "libnvinfer.": "createInfer|get[A-Z]|initLib",
    "libnvonnx": "createNv",
}


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Rig:
    def __init__(self, workshop, folder):
        self.workshop, self.site, self.jetpack = workshop, folder / "site", folder / "jetpack"
        # Our wheel's tag names its target's glibc, which may be newer than its binaries need.
        tags = re.findall(r"(manylinux_2_\d+)_x86_64\.whl$", WHEEL)
        from_pypi(self.site, WHEEL, *(f"--python-platform=x86_64-{tag}" for tag in tags))
        from_pypi(self.site, "numpy", "packaging")
        (info,) = self.site.glob("onnxruntime_gpu-*.dist-info")
        self.version = info.stem.split("-")[1]
        self.ours = (info / FILE_NAME).exists()
        self.features = []
        if self.ours:
            self.features = Manifest.from_json((info / FILE_NAME).read_text()).features
            guard = self.site / f"onnxruntime-{self.version}.dist-info"
            guard.mkdir()
            (guard / "RECORD").write_text(f"{guard.name}/RECORD,,\n")
        rows = (info / "RECORD").read_text().splitlines(keepends=True)
        (info / "RECORD").unlink()  # it may be a link into uv's cache
        # Every run of doctor would otherwise hash 400 MB.
        (info / "RECORD").write_text("".join(row for row in rows if "/capi/lib" not in row))

        providers = list(self.site.glob("onnxruntime/capi/*_providers_[ct]*.so"))
        self.tensorrt = len(providers) == 2
        self._symbols = _output("nm", "-Du", *providers)
        needed = re.findall(r"\[(lib(?:cu|nv).*)\]", _output("readelf", "-d", *providers))
        needed += [n.replace(".so", "_plugin.so") for n in needed if n.startswith("libnvinfer.")]
        self.sonames = sorted({*needed, "libcuda.so.1", "libcudnn.so.9"})
        self.cuda = int(self.soname("libcudart").split(".")[2])
        self._opened = re.findall(r"^cudnn[A-Z]\w+$", _output("strings", "-d", *providers), re.M)
        for soname in self.sonames:
            self.library(self.jetpack, soname)
        shutil.copy(STAND_IN / "cpu_twin.py", self.site / "sitecustomize.py")
        (self.site / "ort_jetson").symlink_to(PACKAGE)

    @classmethod
    def or_skip(cls, workshop, folder):
        if platform.machine() != "x86_64" or not shutil.which("cc"):
            pytest.skip("the rig needs PyPI's x86-64 GPU wheel, and a C compiler")
        return cls(workshop, folder)

    @property
    def loses_kernels(self):
        """Whether its CUDA provider lacks Resize from opset 19, as upstream's 1.21 does."""
        return numbers(self.version) < (1, 22) and NEWER_OPSETS not in self.features

    def without(self, folder, *patterns):
        return shutil.copytree(self.jetpack, folder, ignore=shutil.ignore_patterns(*patterns))

    def soname(self, stem):
        return next(name for name in self.sonames if name.startswith(f"{stem}.so"))

    def library(self, folder, soname, **bodies):
        """Compile one library. Each keyword is a function's body in C, over a, b and c."""
        names = set(re.findall(rf"(\w+)@+{re.escape(soname)}$", self._symbols, re.M))
        for start, pattern in _HOMES.items():
            if soname.startswith(start):
                names.update(re.findall(rf"U ((?:{pattern})\w*)$", self._symbols, re.M))
        names.update(_DRIVER.split() if soname == "libcuda.so.1" else ())
        names.update(["initLibNvInferPlugins"] * soname.startswith("libnvinfer_plugin."))
        names.update(self._opened if soname.startswith("libcudnn.") else ())
        source = _PRELUDE
        for name in sorted(names):
            usual = next((b for p, b in _BODIES.items() if re.fullmatch(p, name)), "return 0;")
            source += f"long {name}(long a, long b, long c) {{ {bodies.get(name, usual)} }}\n"
        path = Path(folder, soname)
        path.parent.mkdir(parents=True, exist_ok=True)
        link = f"-Wl,-soname,{soname},--default-symver"
        command = [
            "cc",
            "-shared",
            "-fPIC",
            "-w",
            f"-DCUDA={self.cuda}",
            link,
            "-o",
            path,
            "-xc",
            "-",
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    def environment(self, folder):
        env = Environment(self.workshop, folder, gpu=False)
        (env.site / "rig.pth").write_text(str(self.site))
        env.variables.update(LD_LIBRARY_PATH=str(self.jetpack), PYTHONPATH="")
        env.features = self.features
        return env
