"""The rig with stand_in/graph_twin.py, and small programs that use a tuned session on it."""

import json
import shutil
import textwrap

from machine_roots import write
from ort_jetson.wheels.features import REPLAY
from small_files import STAND_IN
from small_models import INT64, build, node, value, weight

START = """\
import gc, os, sys, threading, warnings, numpy as np, onnxruntime as ort, graph_twin
from pathlib import Path
from ort_jetson import session
from ort_jetson.sessions.loader import Loader
from ort_jetson.sessions.plans import Plan, Store
from ort_jetson.sessions.settings import Settings

def store(buffers="pinned", shape=(1, 2, 4, 4), model="net.onnx", fp16=False, **plan):
    made = Plan(buffers=buffers, shapes={"x": list(shape)}, **plan)
    Store(Loader(Path(model), Settings()), fp16).write([made])

def feed(seed, shape=(1, 2, 4, 4)):
    return {"x": np.random.default_rng(seed).random(shape, np.float32)}

cpu = ort.InferenceSession("net.onnx")

def check(s, names, given):
    got = s.run(names, given)
    np.testing.assert_equal(got, cpu.run(names, given))
    return got
"""


def network(numbers=None):
    nodes = [node("Conv", "x w", "a"), node("Tanh", "a", "y"), node("ArgMax", "a", "best", axis=1)]
    outputs = [value("y"), value("best", kind=INT64)]
    weights = [weight("w", [2, 2, 1, 1], numbers)]
    # ORT 1.19, which Python 3.8 gets, has no later ArgMax on CUDA.
    return build(nodes, [value("x", ["N", 2, "H", 4])], outputs, weights, opset=11)


def install(board):
    shutil.copy(STAND_IN / "graph_twin.py", board.site)
    # The rig's sitecustomize must come first, and `usercustomize` is off in an environment.
    (board.site / "twin.pth").write_text("import sitecustomize, graph_twin")
    board.variables.update(RIG_WITHOUT_TENSORRT="1", GRAPH_TWIN_LOG=str(board.folder / "options"))
    if REPLAY in board.features:  # as on JetPack 6.0, where the helper records the graph
        board.variables.update(GRAPH_TWIN_OLD_DRIVER="1")
    write(board.folder, {"net.onnx": network()})
    return board


def program(env, text, **options):
    return env.run("python", "-c", START + textwrap.dedent(text), **options)


def options_seen(env):
    return [json.loads(line) for line in (env.folder / "options").read_text().splitlines()]


def dense(factor, size=32, batch=1):
    """y = factor * x, as a product with the weights `w`."""
    numbers = [factor * (index % (size + 1) == 0) for index in range(size * size)]
    ends = [value("x", [batch, size])], [value("y", [batch, size])]
    return build([node("MatMul", "x w", "y")], *ends, [weight("w", [size, size], numbers)])
