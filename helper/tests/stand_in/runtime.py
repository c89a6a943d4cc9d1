"""The `onnxruntime/__init__.py` of a stand-in GPU wheel: PyPI's CPU build, posing as a GPU one.

It copies what ORT 1.21 shows of itself: its log lines, its habit of falling back with only a
message, and engines that are written in place. $STAND_IN names a way to misbehave.
"""

import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
FAULT = os.environ.get("STAND_IN", "")
if FAULT == "import-crash":
    os.kill(os.getpid(), signal.SIGSEGV)
if FAULT == "import-hang":
    time.sleep(600)

sys.path.append(os.environ["STAND_IN_REAL"])
sys.modules[__name__].__path__.insert(0, os.path.join(os.environ["STAND_IN_REAL"], "onnxruntime"))
_state = importlib.import_module("onnxruntime.capi._pybind_state")
_real = importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection")
SessionOptions = _state.SessionOptions
set_default_logger_severity = _state.set_default_logger_severity
__version__ = os.environ.get("STAND_IN_VERSION", "1.21.0")


def get_available_providers():
    capi = Path(__file__).with_name("capi")
    names = {TENSORRT: "tensorrt", CUDA: "cuda"}
    built = [p for p, n in names.items() if (capi / f"libonnxruntime_providers_{n}.so").exists()]
    return [*built, CPU]


def _log(level, function, message):
    line = f"2025-03-01 10:00:00.0 [{level}:onnxruntime:, file.cc:1 {function}] {message}"
    os.write(2, f"\x1b[0;93m{line}\x1b[m\n".encode())


def _event(*event):
    if "STAND_IN_EVENTS" in os.environ:
        with open(os.environ["STAND_IN_EVENTS"], "a") as file:
            file.write(json.dumps(event) + "\n")


class InferenceSession:
    def __init__(self, model, options, providers):
        chain = dict((p, {}) if isinstance(p, str) else p for p in providers)
        quiet = SessionOptions()
        quiet.intra_op_num_threads = 1
        self._session = _real.InferenceSession(model, quiet, [CPU])
        self.get_inputs = self._session.get_inputs
        self.threads, self.falls_back, self.chain = options.intra_op_num_threads, True, chain
        if TENSORRT in chain and FAULT == "no-tensorrt":
            print("EP Error libnvinfer.so.10: cannot open shared object file when using", providers)
            self.chain = {CUDA: {}, CPU: {}}
        elif list(chain) != [CPU] and FAULT.startswith("say:"):
            _log("E", "TryGetProviderInfo_CUDA", FAULT[4:])
            self.chain = {CPU: {}}
        self._first = next(iter(self.chain))
        if self._first == TENSORRT:
            if chain[TENSORRT].get("trt_dla_enable") == "True" and FAULT == "no-dla":
                _log("W", "Compile", "[TensorRT EP] Try to use DLA core, but platform doesn't")
            if FAULT != "lazy-engine":
                self._engine()
        if options.log_severity_level == 0:
            self._log_placement()

    def _engine(self):
        folder = self.chain[TENSORRT].get("trt_engine_cache_path")
        engine = Path(folder or "", "model.engine")
        if folder and engine.exists():
            if engine.read_text() != "half and half":
                raise _state.Fail("TensorRT EP could not deserialize engine from cache")
            _event("load")
        elif folder:
            _event("build", self.chain[TENSORRT])
            engine.write_text("half")
            time.sleep({"slow-engine": 1.5, "endless-engine": 600}.get(FAULT, 0))
            engine.write_text("half and half")

    def _log_placement(self):
        where = "VerifyEachNodeIsAssignedToAnEp"
        if FAULT == "partial" and self._first != CPU:
            declined = "CUDA kernel not found in registries for Op type: Conv node name: conv"
            _log("I", "GetCapability", declined)
            _log("V", where, f" Node(s) placed on [{CPU}]. Number of nodes: 1")
            _log("V", where, "  Conv (conv)")
            _log("V", where, f" Node(s) placed on [{CUDA}]. Number of nodes: 2")
        else:
            provider = CPU if FAULT == "no-nodes" else self._first
            _log("V", where, f" All nodes placed on [{provider}]. Number of nodes: 3")

    def get_providers(self):
        return list(dict.fromkeys([*self.chain, CPU]))

    def disable_fallback(self):
        self.falls_back = False

    def run(self, outputs, feed):
        results = self._session.run(outputs, feed)
        if self._first == CPU:
            return results
        if FAULT == "lazy-engine" and self._first == TENSORRT:
            self._engine()
        if FAULT.startswith("raise:"):
            raise _state.Fail(FAULT[6:])
        if FAULT == "run-crash":
            os.abort()
        return [result + 1 for result in results] if FAULT == "wrong" else results
