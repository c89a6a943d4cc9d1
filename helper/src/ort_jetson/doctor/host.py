"""Why the GPU is out of reach: the driver, the container's runtime, or permissions."""

from __future__ import annotations

import grp
import os
import shlex
from contextlib import suppress
from typing import Collection

from .. import invocation
from ..board.driver import Driver
from ..board.machine import Machine
from ..board.rootfs import RootFS
from ..versions import numbers
from .findings import Finding

_DEVICES = (
    "/dev/nvmap",
    "/dev/nvhost-ctrl-gpu",
    "/dev/nvgpu/igpu0/ctrl",
    "/dev/nvidiactl",
    "/dev/nvidia0",
    "/dev/dri/renderD128",
)


def why_no_gpu(driver: Driver, machine: Machine) -> Finding:
    fs = machine.libraries.fs if machine.libraries else RootFS()
    devices = [device for device in _DEVICES if fs.exists(device)]
    nvidia = [device for device in devices if "/dri/" not in device]
    if nvidia and (denied := no_permission(fs, os.geteuid(), [os.getegid(), *os.getgroups()])):
        return _permission(denied, machine.container)
    if machine.container and not (driver.loaded and nvidia):
        option = "--runtime nvidia" if machine.machine == "aarch64" else "--gpus all"
        return Finding(
            "container-runtime",
            f"this container has no NVIDIA {'device' if driver.loaded else 'driver'} "
            f"({driver.error})\nIt was started without NVIDIA's runtime, or its host has no GPU. "
            "In `docker build`, pass --no-gpu.",
            f"docker run {option} -e NVIDIA_VISIBLE_DEVICES=all -e NVIDIA_DRIVER_CAPABILITIES=all "
            "IMAGE",
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0") != "0" and driver.loaded:
        message = f"CUDA_VISIBLE_DEVICES hides the GPU ({driver.error})"
        return Finding("no-gpu", message, "unset CUDA_VISIBLE_DEVICES")
    if not (machine.jetson or machine.sm or driver.loaded):
        message = f"this machine has no NVIDIA GPU or driver ({driver.error})"
        return Finding("no-gpu", message, invocation.command("doctor", "--no-gpu"))
    message = f"the CUDA driver does not start ({driver.error})"
    if driver.loaded:
        reason = "After an upgrade, the driver's libraries are newer than the running kernel."
        return Finding("no-gpu", f"{message}\n{reason}", "sudo reboot")
    if machine.libraries and machine.libraries.find("libcuda.so.1") and "libcuda." in message:
        return Finding("no-gpu", message, "sudo ldconfig")
    jetson = "sudo apt install --reinstall nvidia-l4t-core nvidia-l4t-cuda"
    return Finding("no-gpu", message, jetson if machine.jetson else "sudo ubuntu-drivers install")


def no_permission(fs: RootFS, user: int, groups: Collection[int]) -> dict[str, int]:
    """The GPU's device files that the user cannot open, each with the group that can."""
    denied = {}
    for device in _DEVICES:
        with suppress(OSError):
            status = fs.locate(device).stat()
            shift = 6 if status.st_uid == user else 3 if status.st_gid in groups else 0
            if user != 0 and status.st_mode >> shift & 6 != 6:
                denied[device] = status.st_gid
    return denied


def _permission(denied: dict[str, int], container: bool) -> Finding:
    known = {group.gr_gid: group.gr_name for group in grp.getgrall()}
    numeric = sorted(set(denied.values()))
    names = [known.get(group, str(group)) for group in numeric]
    message = f"you are not in the group {' or '.join(names)}, so {', '.join(denied)} will not open"
    if container:
        options = " ".join(f"--group-add {group}" for group in numeric)
        return Finding("permission", message, f"docker run --runtime nvidia {options} IMAGE")
    fix = f'sudo usermod -aG {shlex.quote(",".join(names))} "$USER"'
    return Finding("permission", f"{message}\nLog in again after the fix.", fix)


def old_driver(driver: Driver, needed: str | None, machine: Machine, fix: str) -> Finding | None:
    """A suspicion: within one major version, CUDA often runs on an older driver."""
    wanted, found = numbers(needed or ""), numbers(machine.cuda or "")
    runtime = max(wanted, found) if wanted[:1] == found[:1] else wanted
    if not driver.cuda or numbers(driver.cuda) >= runtime[:2]:
        return None
    version = ".".join(map(str, runtime))
    if machine.container:
        message = (
            f"the host's driver serves CUDA {driver.cuda}, and this container has CUDA {version}\n"
            "Upgrade the host's JetPack, or run the fix in an image made for the host's."
        )
    else:
        message = f"the driver serves CUDA {driver.cuda}, and this wheel runs on CUDA {version}"
    return Finding("old-driver", message, fix)
