"""A driver with streams, memory and graphs for the rig, on top of cpu_twin.py.

As on a GPU, work on a stream is done only when the stream is waited for, a capture does none, and
a graph knows only addresses. A session that is run at another shape spoils its graphs, as ORT's
does. $GRAPH_TWIN lists faults and features, and $GRAPH_TWIN_LOG names a file for sessions' options.
"""

import ctypes
import json
import mmap
import os
import struct
import time
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort

_load, _WORD = ctypes.CDLL, ctypes.c_size_t
_streams, _memory, _graphs = {}, {}, [None]
_COPY, _DEVICE, _HOST = 1, 2, 1


def during_capture():
    """For a test to replace."""


def _has(word):
    return word in os.environ.get("GRAPH_TWIN", "").split()


def _put(address, value):
    _WORD.from_address(address).value = value


def _allocate(out, size, kind):
    block = (ctypes.c_char * size).from_buffer(mmap.mmap(-1, size))
    if kind == _DEVICE and _has("resident"):  # as where the kernel counts it for the process
        ctypes.memset(block, 0, size)
    _memory[ctypes.addressof(block)] = block, kind
    _put(out, ctypes.addressof(block))


def _enqueue(stream, work):
    state = _streams[stream]
    (state.pending if state.captured is None else state.captured).append(work)


class _Driver:
    """Each method returns a CUresult, or None for success."""

    def cuInit(flags): ...
    def cuDeviceGet(out, number): ...
    def cuDevicePrimaryCtxRetain(out, device): ...
    def cuCtxPushCurrent_v2(context): ...
    def cuCtxPopCurrent_v2(out): ...
    def cuGraphDestroy(graph): ...
    def cuGraphExecDestroy(graph): ...

    def cuDevResourceGenerateDesc(out, resources, count): ...
    def cuGreenCtxCreate(out, description, device, flags): ...
    def cuGreenCtxDestroy(context): ...
    def cuMemsetD8Async(address, value, size, stream): ...

    def cuDeviceGetDevResource(device, out, kind):
        return 801 * _has("no-green")

    def cuGreenCtxStreamCreate(out, context, flags, priority):
        _Driver.cuStreamCreate(out, flags, green=not _has("green-not-isolated"))

    def cuCtxSynchronize():
        return 900 * any(s.captured is not None and not s.green for s in list(_streams.values()))

    def cuMemGetAddressRange_v2(start, size, address):
        for base, (block, _) in _memory.items():
            if base <= address < base + len(block):
                return _put(start, base) or _put(size, len(block))
        return 500

    def cuMemAlloc_v2(out, size):
        _allocate(out, size, _DEVICE)

    def cuMemHostAlloc(out, size, flags):
        _allocate(out, size, _HOST)

    def cuMemHostGetDevicePointer_v2(out, host, flags):
        _put(out, host)

    def cuMemFree_v2(address):
        del _memory[address]

    cuMemFreeHost = cuMemFree_v2

    def cuPointerGetAttribute(out, which, address):
        return _put(out, _memory[address][1]) if address in _memory else 1

    def cuStreamCreate(out, flags, green=False):
        state = SimpleNamespace(pending=[], captured=None, green=green)
        _streams[id(state)] = state
        _put(out, id(state))

    def cuStreamDestroy_v2(stream):
        del _streams[stream]

    def cuStreamSynchronize(stream):
        if _streams[stream].captured is not None:
            return 900
        while _streams[stream].pending:
            _streams[stream].pending.pop(0)()

    def cuMemcpyHtoDAsync_v2(target, source, size, stream):
        # Ordinary memory is staged before the call returns, and pinned memory is read later.
        data = source if source in _memory else ctypes.string_at(source, size)
        _enqueue(stream, lambda: ctypes.memmove(target, data, size))

    def cuMemcpyDtoHAsync_v2(target, source, size, stream):
        _enqueue(stream, lambda: ctypes.memmove(target, source, size))

    def cuStreamBeginCapture_v2(stream, mode):
        _streams[stream].captured = []
        during_capture()

    def cuStreamEndCapture(stream, out):
        _graphs.append(_streams[stream].captured)
        _streams[stream].captured = None
        _put(out, len(_graphs) - 1)

    def cuGraphGetNodes(graph, nodes, count):
        _put(count, len(_graphs[graph]))

    def cuGraphNodeGetType(node, out):
        _put(out, _COPY * _has("copy-from-host"))

    def cuGraphMemcpyNodeGetParams(node, out):
        ctypes.memmove(out + 32, struct.pack("<QQ", _HOST, id(_graphs)), 16)

    def cuGraphInstantiateWithFlags(out, graph, flags):
        _put(out, graph)

    def cuGraphLaunch(graph, stream):
        _streams[stream].pending += [] if _has("stale") else _graphs[graph]


class _Library:
    def __init__(self):
        self._rig = _load("libcuda.so.1")

    def __getattr__(self, name):
        def call(*arguments):
            words = [a.value for a in arguments if isinstance(a, _WORD)]
            if words[1:2] == [18] and name == "cuDeviceGetAttribute":
                return _put(words[0], _has("integrated")) or 0
            if name == "cuDriverGetVersion" and "GRAPH_TWIN_OLD_DRIVER" in os.environ:
                arguments[0].contents.value = 12020
                return 0
            if len(words) < len(arguments):
                return getattr(self._rig, name)(*arguments)
            return getattr(_Driver, name)(*words) or 0

        return call


class _Twin(ort.InferenceSession):
    made_by_ort_jetson = True  # or `run` would report it
    asked = None  # the options of the session that is being made

    def __init__(self, model, options=None):
        super().__init__(model, options or self.asked)


def _view(kind, shape, address):
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), kind).reshape(shape)


def _adapt(session, binding):
    create, bind_input, bind_output = (
        session._create_inference_session,
        binding.bind_input,
        binding.bind_output,
    )
    twin_run, states = session.__base__.run, {}

    def created(self, providers, *rest):
        # PyPI's 1.19 was built without channels-last, so the twin takes that option itself.
        given = [(p[0], dict(p[1])) if isinstance(p, tuple) else p for p in providers or ()]
        nhwc = [str(p[1].pop("prefer_nhwc", 0)) for p in given if isinstance(p, tuple)]
        _Twin.asked = self._sess_options
        create(self, given or providers, *rest)
        options = self.get_provider_options().get("CUDAExecutionProvider")
        if options is None:
            return
        options = {**options, "prefer_nhwc": max(nhwc, default="0")}
        if _has("nhwc-crash") and options["prefer_nhwc"] == "1":
            os.abort()
        twin = _Twin(self._model_path or self._model_bytes)
        stream = int(options.get("user_compute_stream", 0))
        states[id(self._sess)] = SimpleNamespace(
            twin=twin, options=dict(options), stream=stream, shapes=[]
        )
        if log := os.environ.get("GRAPH_TWIN_LOG"):
            with open(log, "a") as file:
                print(json.dumps({**options, "model": self._model_path}), file=file)

    def compute(state, names, feed):
        if _has("half-wins") and not str(state.twin._model_path).endswith("half.onnx"):
            time.sleep(0.02)
        nhwc = state.options["prefer_nhwc"] == "1"
        if nhwc and _has("nhwc-wrong-for-zeros") and not any(map(np.any, feed.values())):
            feed = {name: value + np.nan for name, value in feed.items()}
        wrong = nhwc and _has("nhwc-wrong")
        return [value * 2 if wrong else value for value in state.twin.run(names, feed)]

    def run(self, output_names, input_feed, run_options=None):
        if self.get_providers() == ["CPUExecutionProvider"]:
            return twin_run(self, output_names, input_feed, run_options)
        state = states[id(self._sess)]
        state.shapes.append({name: np.shape(value) for name, value in input_feed.items()})
        time.sleep(0.005)  # launching each kernel, which a graph saves
        if _has("slow-new-shapes") and state.shapes[-1] not in state.shapes[-2:-1]:
            time.sleep(0.02)
        return compute(state, output_names, input_feed)

    def run_with_iobinding(self, bound, run_options=None):
        state, inputs, outputs = states[id(self._sess)], dict(bound.inputs), dict(bound.outputs)
        if state.options.get("fuse_conv_bias") == "1" and _streams[state.stream].green:
            raise RuntimeError("CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED")  # as on an H200
        shapes = {name: view.shape for name, view in inputs.items()}

        def work():
            spoilt = any(seen != shapes for seen in state.shapes)
            for view, value in zip(outputs.values(), compute(state, list(outputs), inputs)):
                view[...] = value + spoilt

        _enqueue(state.stream, work)
        waits = not run_options or not run_options.get_run_config_entry(
            "disable_synchronize_execution_providers"
        )
        if waits and _Driver.cuStreamSynchronize(state.stream):
            raise RuntimeError("operation not permitted when stream is capturing")

    def bound(real, side):
        def bind(self, name, device, number, kind, shape, address):
            real(self, name, device, number, kind, shape, address)
            vars(self).setdefault(side, {})[name] = _view(kind, shape, address)
            if side == "inputs" and _has("input-on-cpu"):
                for stream in _streams:
                    _enqueue(stream, lambda: None)

        return bind

    session._create_inference_session = created
    session.__base__.run, session.__base__.run_with_iobinding = run, run_with_iobinding
    binding.bind_input, binding.bind_output = (
        bound(bind_input, "inputs"),
        bound(bind_output, "outputs"),
    )


def allocated():
    return len(_memory), len(_streams)


ctypes.CDLL = lambda name, *a, **k: _Library() if name == "libcuda.so.1" else _load(name, *a, **k)
_adapt(ort.InferenceSession, ort.IOBinding)
