"""`session()` and `warmup`, and the engine cache that they share."""

import json
import os
import time

import pytest

from machine_roots import write
from ort_jetson.board.driver import Driver
from ort_jetson.cli import main
from ort_jetson.errors import Error
from ort_jetson.inference import engine_cache, onnx_file, runtime
from ort_jetson.inference.settings import Settings
from ort_jetson.manifest import CPU, CUDA, TENSORRT
from ort_jetson.placement import log as placement
from small_models import model

FEED = "s.run(None, {'x:0': __import__('numpy').ones((1, 2), 'float32')})"


def script(arguments="", then="print(s.get_providers()[0], s.falls_back)"):
    return f"import ort_jetson, os; s = ort_jetson.session('model.onnx', {arguments}); {then}"


def session(env, arguments="", **options):
    return env.run(env.python, "-c", script(arguments), **options)


def builds(env):
    return [event[1] for event in env.events() if event[0] == "build"]


def test_warmup_builds_the_engine_that_session_loads(gpu_env):
    write(gpu_env.folder, {"model.onnx": model(batch="N")})
    options = ["--fp16", "--dla-core=1", "--shape=x:0=1x2:4X2:8x2", "--cache=engines", "--runs=3"]
    extra = ["--option=trt_timing_cache_enable=1", "--option=cudnn_conv_algo_search=HEURISTIC"]
    result = gpu_env.helper("warmup", "model.onnx", "--json", *options, *extra)
    timings = json.loads(result.stdout)["providers"]
    assert [(t["provider"], t["runs"]) for t in timings] == [(TENSORRT, 3), (CUDA, 3), (CPU, 3)]
    assert all(t["first_ms"] > 0 and t["steady_ms"] > 0 for t in timings)
    assert "building or loading the engine, 0:00 elapsed" in result.stderr
    assert timings[0]["engine_cache"].startswith(str(gpu_env.folder / "engines"))
    assert builds(gpu_env) == [
        {
            "trt_fp16_enable": "True",
            "trt_int8_enable": "False",
            "trt_dla_enable": "True",
            "trt_dla_core": "1",
            "trt_profile_min_shapes": "x:0:1x2",
            "trt_profile_opt_shapes": "x:0:4x2",
            "trt_profile_max_shapes": "x:0:8x2",
            "trt_timing_cache_enable": "True",
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": timings[0]["engine_cache"],
        }
    ]

    (gpu_env.folder / "engines").rename(gpu_env.folder / "mounted")
    same = (
        "fp16=True, dla_core=1, shapes={'x:0': [(1, 2), (4, 2), (8, 2)]}, provider_options="
        "{'cudnn_conv_algo_search': 'HEURISTIC', 'trt_timing_cache_enable': True}"
    )
    times = {path: path.stat().st_mtime_ns for path in gpu_env.folder.glob("mounted/**/*")}
    result = session(gpu_env, same, ORT_JETSON_CACHE="mounted")
    assert {path: path.stat().st_mtime_ns for path in times} == times  # so it may be read-only
    assert (result.stdout, result.stderr) == (f"{TENSORRT} False\n", "")
    assert gpu_env.events() == [["load"]]


def test_what_makes_a_new_engine(gpu_env, tmp_path):
    def rebuilds(arguments="", **variables):
        session(gpu_env, arguments, **variables)
        return len(builds(gpu_env))

    write(gpu_env.folder, {"model.onnx": model(weights="w.bin"), "w.bin": bytes(8)})
    assert (rebuilds(), rebuilds("shapes={'x:0': (1, 2)}")) == (1, 0)
    assert rebuilds("fp16=True") == 1
    assert rebuilds(STAND_IN_VERSION="1.23.0") == 1
    assert rebuilds(STAND_IN_GPU='{"count": 8}') == 1
    write(tmp_path, {"lib/libnvinfer.so.10": "another release"})
    assert rebuilds(LD_LIBRARY_PATH=tmp_path / "lib") == 1
    write(gpu_env.folder, {"w.bin": b"\1" * 8})
    assert rebuilds() == 1


def test_the_key_follows_a_calibration_tables_content(tmp_path):
    def key(content):
        table = write(tmp_path, {"table": content}) / "table"
        options = {TENSORRT: {"trt_int8_calibration_table_name": str(table)}}
        return engine_cache.describe([], {}, Driver(), options)

    assert key("a") == key("a") != key("b")


def test_a_killed_build_leaves_no_engine_in_use(gpu_env):
    with gpu_env.start(gpu_env.python, "-c", script(), STAND_IN="endless-engine") as process:
        while process.poll() is None and not list(gpu_env.folder.glob(".cache/*/*/*.engine")):
            time.sleep(0.02)
        process.kill()
    gpu_env.events()
    assert session(gpu_env).stdout.startswith(TENSORRT)
    assert len(builds(gpu_env)) == 1


@pytest.mark.parametrize("damage", ["half", "same in size!"])
def test_a_damaged_engine_is_built_again(gpu_env, damage):
    session(gpu_env)
    next(gpu_env.folder.glob(".cache/ort-jetson/*/*.engine")).write_text(damage)
    gpu_env.events()
    assert session(gpu_env).stdout.startswith(TENSORRT)
    assert len(builds(gpu_env)) == 1


def test_two_processes_build_once(gpu_env):
    command = (gpu_env.python, "-c", script())
    processes = [gpu_env.start(*command, STAND_IN="slow-engine") for _ in range(2)]
    assert [p.communicate()[0] for p in processes] == [f"{TENSORRT} False\n"] * 2
    assert len(builds(gpu_env)) == 1


def test_an_engine_built_at_the_first_run_counts_after_a_clean_exit(gpu_env):
    write(gpu_env.folder, {"model.onnx": model(batch="N")})
    for then, built in ((f"{FEED}; os._exit(0)", 1), (FEED, 1), (FEED, 0)):
        result = gpu_env.run(gpu_env.python, "-uc", script(then=then), STAND_IN="lazy-engine")
        assert (len(builds(gpu_env)), "pass `shapes`" in result.stderr) == (built, True)


def test_without_tensorrt_it_warns_and_keeps_cudas_options(gpu_env):
    code = script("provider_options={'gpu_mem_limit': 5}", f"print(s.chain['{CUDA}'])")
    result = gpu_env.run(gpu_env.python, "-c", code, STAND_IN="no-tensorrt")
    assert result.stdout == "{'gpu_mem_limit': '5'}\n"
    assert f"RuntimeWarning: {TENSORRT} failed to start: libnvinfer" in result.stderr
    table = gpu_env.helper("warmup", "model.onnx", code=5, STAND_IN="no-tensorrt").stdout
    assert table.splitlines()[1].split() == [TENSORRT, "failed"]


@pytest.mark.parametrize(
    ("arguments", "fault", "words"),
    [
        ("", "say:CUDA failure 100", "CUDA failure 100"),
        ("", "no-nodes", "takes none of the model's nodes"),
        ("require='tensorrt', allow_cpu=True", "no-tensorrt", "libnvinfer.so.10"),
        ("int8=True", "no-tensorrt", "libnvinfer.so.10"),
        ("fp16=True, dla_core=0", "no-dla", "no DLA core 0"),
    ],
)
def test_it_raises_instead_of_degrading(gpu_env, arguments, fault, words):
    error = session(gpu_env, arguments, code=1, STAND_IN=fault).stderr
    assert words in error.rpartition("ProviderError: ")[2]


def test_an_unwritable_cache_stops_only_tensorrt(gpu_env):
    assert "cannot be written" in session(gpu_env, "cache='model.onnx'", code=1).stderr
    assert session(gpu_env, "cache='model.onnx', providers=['cuda']").stdout.startswith(CUDA)


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs a core to leave out")
def test_threads_follow_the_cpuset(gpu_env):
    confine = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    result = gpu_env.run(gpu_env.python, "-c", confine + script(then="print(s.threads)"))
    assert result.stdout == "1\n"


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (model(batch="N"), [], "as in --shape x:0=1x2"),
        (model(), ["--shape=y=1x2"], "no input 'y'; it has x:0"),
        (model(batch="N"), ["--shape=x:0=1x3"], "is ?x2, which 1x3 is not"),
        (model(batch="N"), ["--shape=x:0=4x2:1x2"], "from min up to max"),
        (model(), ["--dla-core=0"], "only with fp16 or int8"),
        (model(), ["--option=trt_engine_cache_path=x"], "name a cache folder instead"),
        (model(), ["--provider=rocm"], "choose from tensorrt, cuda, cpu"),
        (model()[:-9], [], "cut short"),
        (b"", [], "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", [], "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_work(content, options, words, tmp_path, capsys):
    assert main(["warmup", str(write(tmp_path, {"m.onnx": content}) / "m.onnx"), *options]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(("name", "words"), [("w.bin", "Copy it along"), ("../w", "outside")])
def test_external_data_must_be_beside_the_model(name, words, tmp_path):
    path = write(tmp_path, {"m.onnx": model(weights=name)}) / "m.onnx"
    with pytest.raises(Error, match=words):
        engine_cache.model_hashes(path, onnx_file.read(path))


def test_options_go_to_their_provider():
    settings = Settings(options={"device_id": 1, "trt_dump_subgraphs": "true", "use_tf32": 0})
    facts = onnx_file.read(model())
    assert settings.provider_options(CUDA, facts) == {"device_id": "1", "use_tf32": "0"}
    assert settings.provider_options(TENSORRT, facts).items() >= {
        ("device_id", "1"),
        ("trt_dump_subgraphs", "True"),
    }


def test_a_complaint_keeps_the_cause_and_drops_the_wrapping():
    where = (
        "/src/cuda_call.cc:129 std::conditional_t<THRW, void, Status> onnxruntime::CudaCall("
        "ERRTYPE, const char*) [with ERRTYPE = cudaError; bool THRW = true] "
    )
    log = f"EP Error {where * 2}CUDA failure 35: too old ; expr=cudaSetDevice(0); when using ['a']"
    assert runtime.complaints(log) == ["CUDA failure 35: too old ; expr=cudaSetDevice(0);"]


def test_reasons_in_the_log():
    where = "[V:onnxruntime:, session_state.cc:1251 VerifyEachNodeIsAssignedToAnEp] "
    log = f"""
    [W] CUDA kernel not supported. Fallback to CPU execution provider for Op type: LSTM node name: l
    [I] ORT optimization- Force fallback to CPU execution for node: /a/Gather (1) because the CPU ex
    {where} Node(s) placed on [{CPU}]. Number of nodes: 3
    {where}  LSTM (l)
    {where}  Gather (/a/Gather (1))
    {where}  Odd ()
    {where} Node(s) placed on [{CUDA}]. Number of nodes: 1
    {where}  Conv (c)
    """
    found = placement.parse(log)
    assert found.nodes == {CPU: 3, CUDA: 1}
    assert [node.reason for node in found.on_cpu] == ["attributes", "shape", "unknown"]
