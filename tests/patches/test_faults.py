"""Each patch for a known fault: the patched code passes, and without the patch it does not."""

import os
import platform
import re
import subprocess
from dataclasses import replace

import pytest

from excerpts import enclosed, patched
from jetson_wheels.spec import targets


@pytest.fixture
def both(ort, kit, cross, tmp_path):
    """The output of a program made from the source, without a patch and with it."""

    def outputs(patch, program, target=None):
        results = []
        for without in (patch, None):
            binary = cross.compile(
                tmp_path / "main", program(patched(ort, kit, without)), "-D_GLIBCXX_ASSERTIONS"
            )
            done = subprocess.run(
                cross.command(binary, target=target), capture_output=True, text=True, cwd=tmp_path
            )
            results.append(done.stdout if done.returncode == 0 else "crashed")
        return results

    return outputs


def includes(*names):
    return "".join(f"#include <{name}>\n" for name in ("cstdio", "cstdint", "vector", *names))


def test_threads_are_not_pinned_to_cores_that_are_not_allowed(both):
    def program(read):
        text = read("onnxruntime/core/platform/posix/env.cc")
        starts = (
            "static int DefaultNumCores",
            "int GetNumPhysicalCpuCores",
            "std::vector<LogicalProcessors> GetDefault",
        )
        return (
            includes("fstream", "set", "thread", "sched.h")
            + f"""
#define ORT_USE_CPUINFO
#define override
#define narrow static_cast
using LogicalProcessors = std::vector<int>;
struct Core {{ uint32_t processor_start, processor_count, linux_id; }} cores[6];
uint32_t cpuinfo_get_cores_count() {{ return 6; }}
Core* cpuinfo_get_core(uint32_t i) {{ return &(cores[i] = {{i, 1, i}}); }}
Core* cpuinfo_get_processor(uint32_t i) {{ return &cores[i]; }}
struct Env {{ bool cpuinfo_available_ = true; {"".join(enclosed(text, start) for start in starts)} }};
int main() {{
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET({min(os.sched_getaffinity(0))}, &one);
  sched_setaffinity(0, sizeof(one), &one);
  auto threads = Env().GetDefaultThreadAffinities();
  printf("%zu threads, %s", threads.size(), threads.back().empty() ? "free" : "pinned");
}}"""
        )

    assert both("use-allowed-cores.patch", program) == ["6 threads, pinned", "1 threads, free"]


def test_without_cpuinfo_every_allowed_core_is_used(both):
    def program(read):
        function = enclosed(
            read("onnxruntime/core/platform/posix/env.cc"), "static int DefaultNumCores"
        )
        # Six cores that the machine's /sys does not list, so none is another's sibling.
        return (
            includes("fstream", "set", "thread", "sched.h")
            + f"""
#define sched_getaffinity(pid, size, set) [&] {{ CPU_ZERO(set); for (int i = 0; i < 6; ++i) CPU_SET(1000 + i, set); return 0; }}()
unsigned std::thread::hardware_concurrency() noexcept {{ return 6; }}
{function}
int main() {{ printf("%d", DefaultNumCores()); }}"""
        )

    assert both("use-allowed-cores.patch", program) == ["3", "6"]


def cpuid_program(read, supported, main):
    function = enclosed(
        read("onnxruntime/core/common/cpuid_info.cc"), "void CPUIDInfo::ArmLinuxInit"
    )
    flags = sorted(set(re.findall(r"\b(?:has_\w+_|is_hybrid_)\b", function)))
    queries = sorted(set(re.findall(r"cpuinfo_has_\w+|cpuinfo_get_uarchs_count", function)))
    return (
        includes("sys/auxv.h", "asm/hwcap.h")
        + "#define CPUINFO_SUPPORTED\n" * supported
        + f"""
enum {{ cpuinfo_uarch_unknown, cpuinfo_uarch_cortex_a53, cpuinfo_uarch_cortex_a55r0, cpuinfo_uarch_cortex_a55 }};
{"".join(f"int {name}() {{ return 1; }}" for name in queries)}
struct cpuinfo_core {{ int uarch = 9; }} core;
// A power mode has left cores 0, 1, 4 and 5 online.
struct cpuinfo_processor {{ cpuinfo_core* core; int linux_id; }} online[] = {{{{&core, 0}}, {{&core, 1}}, {{&core, 4}}, {{&core, 5}}}};
uint32_t cpuinfo_get_cores_count() {{ return 4; }}
cpuinfo_processor* cpuinfo_get_processor(uint32_t i) {{ return &online[i]; }}
struct CPUIDInfo {{
  bool pytorch_cpuinfo_init_ = true, {", ".join(f"{name} = false" for name in flags)};
  std::vector<uint32_t> core_uarchs_;
  std::vector<bool> is_armv8_narrow_ld_;
  void ArmLinuxInit();
}} info;
{function}
int main() {{ info.ArmLinuxInit(); {main} }}"""
    )


def test_offline_cores_do_not_overrun_the_table(both):
    main = 'printf("%u", info.core_uarchs_[5]);'
    assert both("offline-cores.patch", lambda read: cpuid_program(read, True, main)) == [
        "crashed",
        "9",
    ]


@pytest.mark.skipif(platform.machine() == "aarch64", reason="needs QEMU's choice of CPU")
@pytest.mark.parametrize(
    ("cpu", "expected"), [("a64fx", ["0 0", "0 1"]), ("cortex-a76", ["1 1", "1 1"])]
)
def test_dot_product_and_fp16_are_found_without_cpuinfo(both, cpu, expected):
    """QEMU's a64fx, like Xavier, has fp16 and no dot product."""
    main = 'printf("%d %d", info.has_arm_neon_dot_, info.has_fp16_);'
    target = replace(targets.get("jp62"), qemu_cpu=cpu)
    assert (
        both(
            "fp16-without-dot-product.patch", lambda read: cpuid_program(read, False, main), target
        )
        == expected
    )


def test_the_runtime_that_loads_engines_gets_the_dla_core(both):
    def program(read):
        text = read("onnxruntime/core/providers/tensorrt/tensorrt_execution_provider.cc")
        block = enclosed(
            text[text.rindex("{", 0, text.index("nvinfer1::createInferRuntime(")) :], "{"
        )
        return (
            includes("memory")
            + f"""
namespace nvinfer1 {{
struct IRuntime {{ int core = 0; int getNbDLACores() {{ return 2; }} void setDLACore(int c) {{ core = c; }} }};
IRuntime* createInferRuntime(int) {{ return new IRuntime; }}
}}
int GetApiLock(), GetTensorrtLogger(int), detailed_build_log_;
int GetApiLock() {{ return 0; }}
int GetTensorrtLogger(int) {{ return 0; }}
int core(bool dla_enable_, int dla_core_) {{ std::unique_ptr<nvinfer1::IRuntime> runtime_; {block} return runtime_->core; }}
int main() {{ printf("%d %d %d", core(true, 1), core(true, 5), core(false, 1)); }}"""
        )

    assert both("dla-core-at-load.patch", program) == ["0 0 0", "1 0 0"]


def test_eigen_is_the_same_commit_from_a_host_whose_archives_keep_their_hash(ort, kit):
    before, after = (
        re.search(
            r"^eigen;https://(.*?)/.*?/(\w{40})/",
            patched(ort, kit, without)("cmake/deps.txt"),
            re.M,
        ).groups()
        for without in ("eigen-archive.patch", None)
    )
    assert (before[0], after) == ("gitlab.com", ("github.com", before[1]))


def test_loading_the_provider_does_not_need_the_driver(both):
    def program(read):
        text = read(
            "onnxruntime/contrib_ops/cuda/bert/tensorrt_fused_multihead_attention/cudaDriverWrapper.cc"
        )
        definitions = re.findall(r"^CUDADriverWrapper CUDADriverWrapper::instance;", text, re.M)
        return (
            includes()
            + f"""
struct CUDADriverWrapper {{
  CUDADriverWrapper() {{ throw "no libcuda"; }}
  static const CUDADriverWrapper* GetInstance();
  static CUDADriverWrapper instance;
}};
{"".join(definitions)}
{enclosed(text, "const CUDADriverWrapper* CUDADriverWrapper::GetInstance")}
int main() {{ try {{ CUDADriverWrapper::GetInstance(); }} catch (const char* why) {{ puts(why); }} }}"""
        )

    assert both("open-driver-on-use.patch", program) == ["crashed", "no libcuda\n"]
