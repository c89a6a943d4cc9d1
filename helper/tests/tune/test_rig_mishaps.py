"""`tune` when the model, the disk or the driver is not as it would like."""

import json
from pathlib import Path

import pytest

import twin
from environments import from_pypi
from machine_roots import write
from small_models import build, node, value
from twin import dense, program


@pytest.fixture
def gpu(board):
    return twin.install(board)


@pytest.fixture
def with_onnx(gpu):
    from_pypi(gpu.site, "onnx", "protobuf", "ml_dtypes", "typing_extensions")
    gpu.variables["GRAPH_TWIN"] = "half-wins"
    return gpu


def started_until_fp16(env):
    tuning = env.start("python", "-m", "ort_jetson", "tune", "--fp16", "m.onnx")
    next(line for line in tuning.stderr if line.startswith("Trying") and "fp16" in line)
    return tuning


@pytest.mark.slow
@pytest.mark.onnx
def test_a_model_that_is_replaced_meanwhile_gets_no_result(with_onnx):
    env = with_onnx
    write(env.folder, {"m.onnx": dense(1), "new.onnx": dense(5)})
    with started_until_fp16(env) as tuning:
        (env.folder / "new.onnx").replace(env.folder / "m.onnx")
        assert "m.onnx changed while it was in use" in tuning.stderr.read()
    assert (tuning.returncode, list(env.folder.rglob("plans.json"))) == (1, [])


def test_nothing_is_stored_or_noted_under_the_hash_of_a_model_that_has_changed(gpu):
    write(gpu.folder, {"m.onnx": dense(1)})
    text = """
        loader = Loader(Path("m.onnx"), Settings())
        entry = Store(loader, False)
        Path("m.onnx").write_bytes(Path("net.onnx").read_bytes())
        for step in (lambda: entry.write([Plan()]), lambda: loader.load(["CUDAExecutionProvider"])):
            try:
                step()
            except Exception as error:
                print(error)
    """
    assert program(gpu, text).stdout.count("m.onnx changed") == 2
    assert not any(b"placement" in p.read_bytes() for p in gpu.folder.glob(".cache/*/notes/*.json"))


@pytest.mark.slow
@pytest.mark.onnx
def test_a_killed_tuning_and_then_a_disk_that_is_too_small_for_the_copy(with_onnx):
    env = with_onnx
    write(env.folder, {"m.onnx": dense(1, size=600)})
    with started_until_fp16(env) as tuning:
        tuning.kill()
    assert list(env.folder.glob(".cache/*/tuning-*/half.onnx"))
    # No file may pass 256 KiB, and the copy has 700.
    limited = "ulimit -f 512; python -m ort_jetson tune --fp16 --json m.onnx"
    report = json.loads(env.run("sh", "-c", limited).stdout)
    (half,) = (row for row in report["candidates"] if row["fp16"])
    assert "cannot be written" in half["error"]
    assert Path(report["entry"], "plans.json").exists()
    assert not list(env.folder.glob(".cache/*/tuning-*"))


@pytest.mark.slow
def test_a_candidate_that_is_wrong_only_for_silence_is_dropped(gpu):
    said = gpu.helper(
        "tune", "net.onnx", "--shape=x=1x2x4x4", "--json", GRAPH_TWIN="nhwc-wrong-for-zeros"
    )
    (row,) = (r for r in json.loads(said.stdout)["candidates"] if "channels-last" in r["name"])
    assert "NaN" in row["error"]


@pytest.mark.slow
def test_changing_shapes_are_timed_and_held_against_the_cpu(gpu):
    ends = [value("x", ["length"])], [value("y")]
    write(gpu.folder, {"m.onnx": build([node("Tanh", "x", "y")], *ends)})
    said = gpu.helper("tune", "m.onnx", "--shape=length=8:64", GRAPH_TWIN="slow-new-shapes").stdout
    heading, first = (line.split() for line in said.splitlines()[:2])
    assert heading[3] == "changing" and float(first[5]) >= 25
    assert "Warning, for the winner: when the shapes change" in said


def test_with_cudnn_8_its_useless_candidates_are_known(gpu):
    gpu.run("cc", "-shared", "-o", "libcudnn.so.8.9.4", "-xc", "/dev/null")
    text = """
        import ctypes
        from ort_jetson.tune import trial
        from ort_jetson.wheels import features
        Loader.features = set(features.ALL) - {features.OWN_CONVOLUTIONS, features.REPLAY}
        job = dict(model="net.onnx", settings={"shapes": {"N": 1, "H": 4}}, files={}, work=".")
        for _ in range(2):
            facts = trial.examine(job)
            print(facts["channels_last"], facts["fusable_bias"])
            ctypes.CDLL("./libcudnn.so.8.9.4")
    """
    assert program(gpu, text).stdout == "True True\nFalse False\n"


@pytest.mark.parametrize("driver", ["integrated", "integrated resident"])
def test_gpu_memory_is_this_processs_own_and_counts_once(gpu, driver):
    text = """
        from ort_jetson.sessions.replay.cuda import Cuda
        from ort_jetson.tune.memory import Meter
        cuda = Cuda(0)
        cuda.get("cuMemAlloc_v2", 5 << 20)
        meter = Meter(cuda)
        cuda.get("cuMemAlloc_v2", 48 << 20), cuda.get("cuMemAlloc_v2", 1000)
        print(*meter.read())
    """
    host, on_gpu = map(int, program(gpu, text, GRAPH_TWIN=driver).stdout.split())
    assert (host < 8 << 20, on_gpu) == (True, (48 << 20) + 1000)
