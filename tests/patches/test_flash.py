"""Every call of flash attention gets a kernel that fits it, and no other kernel is compiled."""

import itertools
import json
import re

import pytest

from excerpts import arguments, enclosed, patched
from jetson_wheels.spec import targets
from support import run

BERT = "onnxruntime/contrib_ops/cuda/bert/"
FLASH = BERT + "flash_attention/"
LAUNCH = FLASH + "flash_fwd_launch_template.h"
SWITCHES = ["Causal", "Local", "EvenMN", "EvenK", "Softcap", "Split", "Append"]
PRELUDE = """
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cuda_runtime_api.h>
namespace cutlass { struct half_t; struct bfloat16_t; }
struct Status { static Status OK() { return {}; } };
#define USE_FLASH_ATTENTION 1
"""
# A block's shared memory in KB, from the CUDA programming guide. An SM has one more.
SHARED_KB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 110: 227, 121: 99}
CHOICES = "jetson/kernels/cuda/reachable_flash.h"
SIZES = range(32, 257, 32)


@pytest.fixture(scope="module")
def ours(ort, kit):
    return patched(ort, kit)


@pytest.fixture
def output_of(ort, ours, cross, kit, tmp_path):
    def output(source, *flags, x86=False):
        choices = ours(f"onnxruntime/{CHOICES}").replace("#ifdef __x86_64__", f"#if {int(x86)}")
        headers = {CHOICES: choices}
        for name, text in {"core/providers/cuda/cuda_common.h": "", **headers}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        folders = [tmp_path, ort / "onnxruntime", kit("cuda") / "include", kit("nvcc") / "include"]
        flags = [*flags, *(f"-I{folder}" for folder in folders)]
        program = cross.compile(tmp_path / "main", PRELUDE + source, *flags)
        return run(*cross.command(program)).splitlines()

    return output


def api(ours):
    return re.sub(r"#include .*cutlass.*", "", ours(FLASH + "flash_api.cc"))


def calls_of_flash_attention(ort):
    """Each call that ORT's operators can make: a literal is fixed, and anything else varies."""
    api = (ort / FLASH / "flash_api.h").read_text()
    domains = {
        "is_causal": ["false", "true"],
        "head_size": ["56", "64", "216"],
        "softcap": ["0", "30"],
        "seqlen_q": ["64", "100"],
        "num_splits": ["0", "1", "4"],
        "local_window_size": ["-2", "-1", "0", "64"],
    }
    callers = []
    for path in sorted((ort / "onnxruntime").rglob("*.c[cu]")):
        text = path.read_text(errors="replace") if path.stat().st_size < 300_000 else ""
        for function in re.findall(r"flash::(mha_\w+)\(", text):
            callers.append(path.name)
            known = dict(re.findall(r"constexpr bool (is_bf16) = (\w+);", text))
            if path.name == "group_query_attention_impl.cu":
                continue  # ours replaces this operator
            choices = []
            declared = arguments(api, f"Status {function}")
            for declaration, given in zip(
                declared[2:], arguments(text, f"flash::{function}")[2:], strict=False
            ):
                name, given = declaration.split("=")[0].split()[-1], known.get(given, given)
                if re.fullmatch(r"true|false|nullptr|-?[\d.]+", given):
                    choices.append([given])
                else:
                    choices.append(domains.get(name, ["data" if "*" in declaration else "64"]))
            for values in itertools.product(*choices):
                yield f"{function}(device, nullptr, {', '.join(values)});"
    assert len(callers) == 3, callers


def fits(kernel, call):
    """A switch that is on binds the call, unless the general kernel reads it as it runs."""
    on = {name for bit, name in enumerate(SWITCHES) if kernel >> bit & 1}
    if on - {"Split"} == {"Local", "Softcap", "Append"}:
        return call["left"] >= 0 and call["right"] >= 0 and ("Split" in on) == call["Split"]
    exact = all((name in on) == call[name] for name in SWITCHES if "Even" not in name)
    return exact and all(call[name] for name in on)


def test_each_call_gets_a_kernel_that_fits_and_each_kernel_gets_a_call(ort, ours, output_of):
    (local,) = set(re.findall(r"LOCAL_SWITCH\((.*), Is_", (ort / LAUNCH).read_text()))
    # What unpatched ORT would have switched on.
    facts = ["Is_causal", local, "is_even_MN", "params.d == Headdim", "params.softcap > 0"]
    facts += ["params.num_splits > 1", "params.knew_ptr != nullptr"]
    source = f"""{api(ours)}
namespace onnxruntime::flash {{
template <int... kKernel> const int built = (printf("built"), (printf(" %d", kKernel), ...), puts(""));
template <int kValue> constexpr int value_of(Switches<kValue>) {{ return kValue; }}
template <typename T, int Headdim, bool kSplitKernel> void record(Flash_fwd_params& params) {{
  constexpr bool bf16 = std::is_same_v<T, cutlass::bfloat16_t>;
  const bool Is_causal = params.is_causal, is_even_MN = params.seqlen_q % 64 == 0 && !params.knew_ptr;
  const int facts[] = {{{", ".join(facts)}}};
  auto launch = [&](auto switches) {{
    constexpr int kernel = value_of(decltype(switches){{}});
    (void)built<Headdim, bf16, kSplitKernel, kernel>;
    printf("[[%d, %d, %d, %d], [", Headdim, params.is_bf16, kSplitKernel, kernel);
    for (int fact : facts) printf("%d, ", fact);
    printf("%d, %d, %d]]\\n", params.window_size_left, params.window_size_right, params.d_rounded);
  }};
  if constexpr (kSplitKernel) choose_split_kernel<Headdim, bf16>(params, is_even_MN, launch);
  else choose_kernel<Headdim>(params, is_even_MN, launch);
}}
template <typename T, int N> void run_mha_fwd_(Flash_fwd_params& p, cudaStream_t) {{ record<T, N, false>(p); }}
template <typename T, int N> void run_mha_fwd_splitkv_dispatch(Flash_fwd_params& p, cudaStream_t) {{ record<T, N, true>(p); }}
}}
using namespace onnxruntime::flash;
int main() {{
  cudaDeviceProp device;
  int data[1];
  {"".join(calls_of_flash_attention(ort))}
}}"""
    rows = output_of(source)
    built = {tuple(map(int, row.split()[1:])) for row in rows if row.startswith("built")}
    reached = set()
    for kernel, facts in map(json.loads, (row for row in rows if row.startswith("["))):
        call = dict(zip([*SWITCHES, "left", "right", "row"], facts, strict=True))
        size, _, is_split_kernel, switches = kernel
        # The plain kernel's caller sets its causal switch.
        assert fits(switches | (call["Causal"] and not is_split_kernel), call), (kernel, call)
        # The split kernel steps through its buffer by both of these.
        assert call["row"] == size
        reached.add(tuple(kernel))
    assert {kernel for kernel in built if kernel[0] in (64, 224)} == reached
    counts = [sum(kernel[0] == size for kernel in built) for size in SIZES]
    assert counts == [2, 8, 2, 8, 2, 2, 2, 2]


@pytest.mark.parametrize("kernel", ["flash_fwd_kernel", "flash_fwd_splitkv_kernel"])
def test_each_switch_is_passed_in_its_own_place(kernel, ours):
    declared = re.search(rf"KERNEL\(.*{kernel}, (.*)\)", ours(LAUNCH))[1].split(", ")
    given = re.search(rf"&{kernel}<Kernel_traits, (.*?)>;", ours(LAUNCH), re.S)[1].split(",")
    for parameter, argument in zip(declared, map(str.strip, given), strict=True):
        name = parameter.split()[1]
        if argument == "false":
            assert name in ("Has_alibi", "Return_softmax") or (
                kernel == "flash_fwd_kernel" and name in ("Is_local", "Is_softcap")
            )
        elif argument != name:
            word = re.fullmatch(r"S::has\(k(\w+)\)", argument)[1]
            assert word.lower() == re.sub(r"^Is_|_KV$|_", "", name).lower()


def tiles_source(launch, sms, more=""):
    """Prints the tiles that each head size takes on each of these GPUs, and those compiled."""
    choosers = "".join(
        "template <typename T> " + enclosed(launch, f"void run_mha_fwd_hdim{size}(")
        for size in SIZES
    )
    runs = "".join(f"run_mha_fwd_hdim{size}<int>(params, nullptr);" for size in SIZES)
    gpus = ", ".join(f"std::pair{{{sm}, {SHARED_KB[sm]}}}" for sm in sms)
    return f"""
#include "{CHOICES}"
using namespace onnxruntime::flash;
template <int... kTile> const int built = (printf("built"), (printf(" %d", kTile), ...), puts(""));
template <int D, int M, int N, int W, bool, bool, typename> struct Flash_fwd_kernel_traits {{
  template <bool kCausal> static void say() {{
    (void)built<D, M, N, W, kCausal>;
    printf("takes %d %d %d %d %d\\n", D, M, N, W, kCausal);
  }}
}};
template <typename Traits, bool kCausal> void run_flash_fwd(Flash_fwd_params&, cudaStream_t) {{
  Traits::template say<kCausal>();
}}
{choosers}
int main() {{
  for (auto [sm, kb] : {{{gpus}}})
    for (bool causal : {{false, true}}) {{
      cudaDeviceProp device{{}};
      device.major = sm / 10, device.minor = sm % 10;
      device.sharedMemPerBlockOptin = kb * 1024, device.sharedMemPerMultiprocessor = (kb + 1) * 1024;
      Flash_fwd_params params;
      params.dprops = &device, params.is_causal = causal;
      {more}{runs}
    }}
}}"""


def taken(rows):
    return [row.removeprefix("takes") for row in rows if row.startswith("takes")]


WITH_FLASH = {tuple(t.sms) for t in targets.all_targets() if t.flash_attention and min(t.sms) >= 80}


@pytest.mark.parametrize("sms", sorted({*WITH_FLASH, (80,), (86,), (89,), (121,)}), ids=str)
def test_each_gpu_takes_the_tiles_that_ort_gives_it(sms, ort, ours, output_of):
    flags = [f"-D__CUDA_ARCH_LIST__={min(sms)}0", *["-DORT_FLASH_SEVERAL_SMS"] * (len(sms) > 1)]
    rows = output_of(tiles_source(ours(LAUNCH), sms), *flags)
    assert taken(rows) == taken(output_of(tiles_source((ort / LAUNCH).read_text(), sms), *flags))
    if sms == (87,):
        assert {r.removeprefix("built") for r in rows if r.startswith("built")} == set(taken(rows))


@pytest.mark.parametrize(("x86", "acts_as"), [(True, 87), (False, 90)])
def test_only_an_x86_build_can_be_told_to_take_an_orins_tiles(x86, acts_as, ort, ours, output_of):
    pretender = enclosed(ours(FLASH + "flash_api.cc"), "static const cudaDeviceProp* pretended_")
    told = 'setenv("ORT_FLASH_ATTENTION_TILES", "orin", 1);'
    told += "if (auto* other = pretended_device()) params.dprops = other;"
    source = tiles_source(ours(LAUNCH), [90], told).replace("int main", f"{pretender} int main")
    rows = output_of(f"#include <string_view>\n{source}", "-D__CUDA_ARCH_LIST__=900", x86=x86)
    assert taken(rows) == taken(output_of(tiles_source((ort / LAUNCH).read_text(), [acts_as])))


@pytest.mark.parametrize(
    ("architectures", "codes"),
    [
        ("110-real;87-real", ["compute_87,code=sm_87", "compute_87,code=sm_110"]),
        ("87-real", []),
        ("72-real;87-real", []),  # the older one's PTX has no kernels
        ("87-real;110", []),  # this one asks for PTX of its own
    ],
)
def test_several_sms_share_the_oldest_ones_ptx(architectures, codes, ours, kit, tmp_path):
    names = ["a/flash_fwd_a.cu", "a/lean_fwd_a.cu", "a/other.cu"]
    (tmp_path / "a").mkdir()
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "shared.cmake").write_text(ours("onnxruntime/jetson/cmake/shared_ptx.cmake"))
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.28)
project(provider NONE)
add_custom_target(onnxruntime_providers_cuda SOURCES {" ".join(names)})
include(shared.cmake)
get_target_property(kept onnxruntime_providers_cuda SOURCES)
set_property(TARGET onnxruntime_providers_cuda PROPERTY SOURCES "")
if (TARGET onnxruntime_attention_kernels)
  get_target_property(options onnxruntime_attention_kernels COMPILE_OPTIONS)
  set_property(TARGET onnxruntime_attention_kernels PROPERTY LINKER_LANGUAGE CXX)
endif()
file(WRITE found "${{kept}};${{options}}")
""")
    tools = kit("cmake") / "bin"
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools / 'ninja'}", "-Bbuild", "-S."]
    run(tools / "cmake", *options, f"-DCMAKE_CUDA_ARCHITECTURES={architectures}", cwd=tmp_path)
    found = (tmp_path / "found").read_text()
    assert re.findall(r"arch=([^;]*)", found) == codes
    assert re.findall(r"a/\w+\.cu", found) == (names[2:] if codes else names)
