"""The only parts of `doctor` that load ORT or the driver. Each runs in a child process."""

from __future__ import annotations

import importlib
from dataclasses import asdict

from ..board import driver
from ..inference import runtime
from ..manifest import CPU
from . import sample_model


def ask_driver() -> object:
    return asdict(driver.query())


def import_runtime() -> object:
    ort = importlib.import_module("onnxruntime")
    return {"version": ort.__version__, "providers": ort.get_available_providers()}


def run_sample(provider: str) -> object:
    ort, numpy = importlib.import_module("onnxruntime"), importlib.import_module("numpy")
    options = runtime.session_options(ort)
    if provider != CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(sample_model.serialised(), options, [provider])
    session.disable_fallback()
    # Before 1.16 ORT ignores that entry, and the constructor has a fallback of its own.
    if session.get_providers()[0] != provider:
        return None
    x = numpy.array(sample_model.INPUT, "float32").reshape(sample_model.INPUT_SHAPE)
    return session.run(None, {"x": x})[0].ravel().tolist()


def load_model(path: str, provider: str) -> None:
    """The answer is in the log."""
    ort = importlib.import_module("onnxruntime")
    ort.set_default_logger_severity(1)  # older releases say there why CUDA declined a node
    options = runtime.session_options(ort)
    options.log_severity_level = 0
    ort.InferenceSession(path, options, list(dict.fromkeys([provider, CPU])))
