"""On PYTHONPATH, this makes libcuda.so.1 answer as $STAND_IN_GPU says, through real C calls."""

import ctypes
import json
import os
from types import SimpleNamespace

_load = ctypes.CDLL
_INT, _TEXT = ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_char)
_NO_DEVICE = ctypes.create_string_buffer(b"CUDA_ERROR_NO_DEVICE")


def _function(body, *types):
    return ctypes.CFUNCTYPE(ctypes.c_int, *types)(lambda *arguments: body(*arguments) or 0)


def _driver(name="Stand-in", sm=90, cuda=12060, count=16, memory=8 << 30, status=0):
    attributes = {16: count, 75: sm // 10, 76: sm % 10}
    number = ctypes.c_int
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        status = 100

    def put(pointer, value):
        pointer[0] = value

    def put_name(buffer, size, device):
        ctypes.memmove(buffer, name.encode(), len(name))

    return SimpleNamespace(
        cuInit=_function(lambda flags: status, number),
        cuDriverGetVersion=_function(lambda out: put(out, cuda), _INT),
        cuDeviceGet=_function(put, _INT, number),
        cuDeviceGetName=_function(put_name, _TEXT, number, number),
        cuDeviceTotalMem_v2=_function(
            lambda out, device: put(out, memory), ctypes.POINTER(ctypes.c_size_t), number
        ),
        cuDeviceGetAttribute=_function(
            lambda out, which, device: put(out, attributes[which]), _INT, number, number
        ),
        cuGetErrorName=_function(
            lambda code, out: put(out, ctypes.addressof(_NO_DEVICE)),
            number,
            ctypes.POINTER(ctypes.c_char_p),
        ),
    )


def _cdll(name, *arguments, **options):
    if name != "libcuda.so.1":
        return _load(name, *arguments, **options)
    if not os.environ.get("STAND_IN_GPU"):
        raise OSError("libcuda.so.1: cannot open shared object file: No such file or directory")
    return _driver(**json.loads(os.environ["STAND_IN_GPU"]))


ctypes.CDLL = _cdll
