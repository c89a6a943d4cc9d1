"""Asking the CUDA driver about the GPU. This loads the driver into the calling process."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

# CUdevice_attribute values, from cuda.h
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76


@dataclass(frozen=True)
class Driver:
    loaded: bool = False
    cuda: str | None = None  # the newest CUDA that it serves
    error: str | None = None  # why there is no GPU
    name: str | None = None
    sm: int | None = None
    multiprocessors: int | None = None
    memory_bytes: int | None = None


def query(device_id: int = 0) -> Driver:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return Driver(error=str(error))

    def call(function: str, *arguments: object) -> None:
        if status := getattr(cuda, function)(*arguments):
            text = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.pointer(text))
            raise OSError(f"{function} failed with {(text.value or b'').decode() or status}")

    def integer(function: str, *arguments: object) -> int:
        value = ctypes.c_int()
        call(function, ctypes.pointer(value), *arguments)
        return value.value

    version = None
    try:
        number = integer("cuDriverGetVersion")
        version = f"{number // 1000}.{number % 1000 // 10}"
        call("cuInit", 0)
        device = integer("cuDeviceGet", device_id)
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceTotalMem_v2", ctypes.pointer(memory), device)
        count, major, minor = (
            integer("cuDeviceGetAttribute", attribute, device)
            for attribute in (_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
    except (OSError, AttributeError) as error:
        return Driver(True, version, str(error))
    return Driver(True, version, None, name.value.decode(), major * 10 + minor, count, memory.value)
