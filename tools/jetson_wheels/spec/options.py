"""The build's options, from a command line or from a build frontend's config settings."""

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NoReturn

from ..system.errors import UsageError

ROOTS = ("cuda", "cudnn", "tensorrt")


@dataclass(frozen=True)
class Options:
    target: str | None = None
    python: str | None = None
    jobs: int | None = None
    cpu_only: bool = False
    no_flash_attention: bool = False
    tensorrt: str = "auto"
    tensorrt_root: Path | None = None
    cuda_root: Path | None = None
    cudnn_root: Path | None = None
    sm: list[int] | None = None
    build_number: int | None = None
    cmake_define: list[str] = field(default_factory=list)
    origin: str | None = None
    ort_ref: str | None = None
    ort_source: Path | None = None
    offline: bool = False
    line: str | None = None

    @classmethod
    def of(cls, parsed: argparse.Namespace) -> "Options":
        return cls(**{f.name: getattr(parsed, f.name) for f in fields(cls)})


class Parser(argparse.ArgumentParser):
    """Names the valid options in every error."""

    def __init__(self, session: str, description: str) -> None:
        super().__init__(f"nox -s {session} --", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def python_version(text: str) -> str:
    if match := re.fullmatch(r"(?:cp|py|python)?3\.?([0-9]{1,2})", text.strip().lower()):
        return f"3.{match[1]}"
    raise argparse.ArgumentTypeError(f"{text!r} is not a Python version such as 3.10")


def _sms(text: str) -> list[int]:
    words = re.split(r"[,;\s]+", text.strip().lower())
    found = [re.fullmatch(r"(?:sm_?)?([0-9]{1,2})\.?([0-9])", word) for word in words]
    if not all(found):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of SMs such as 87 or 72,87")
    return sorted({int(match[1] + match[2]) for match in found if match})


def _define(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]+(:[A-Z]+)?=.*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return text


def folder(text: str) -> Path:
    path = Path(text).expanduser().resolve()
    if not path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is not a folder")
    return path


def parser(session: str = "build") -> Parser:
    new = Parser(session, "Build an audited ONNX Runtime wheel.")
    add = new.add_argument
    add("--target", help="what to build for (default: this machine)")
    add("--line", help="the line of ONNX Runtime in targets.toml (default: the target's)")
    add("--python", type=python_version, help="the wheel's Python (default: the JetPack's)")
    add("--jobs", type=count, help="compilers at once (default: the cores, as memory allows)")
    add("--cpu-only", action="store_true", help="no GPU providers; the wheel is `onnxruntime`")
    add("--no-flash-attention", action="store_true", help="leave out the slowest kernels to build")
    add(
        "--tensorrt",
        type=str.lower,
        choices=["auto", "required", "off"],
        default="auto",
        help="auto builds without TensorRT when none can be had (default: auto)",
    )
    add("--tensorrt-root", type=folder, metavar="DIR", help="a TensorRT to build against")
    add("--cuda-root", type=folder, metavar="DIR", help="a CUDA toolkit to build against")
    add("--cudnn-root", type=folder, metavar="DIR", help="a cuDNN to build against")
    add("--sm", type=_sms, metavar="87,...", help="GPUs to compile for (default: the target's)")
    add("--build-number", type=count, metavar="N", help="the last number of the version")
    add(
        "--cmake-define",
        type=_define,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option for ONNX Runtime's CMake; may be repeated",
    )
    add("--offline", action="store_true", help="use only what the cache holds")
    source = new.add_mutually_exclusive_group().add_argument
    source("--origin", choices=["upstream", "debian"], help="where the pinned source comes from")
    source("--ort-ref", metavar="TAG", help="build this tag of ONNX Runtime, unpinned")
    source("--ort-source", type=folder, metavar="DIR", help="build this source folder, unpinned")
    return new


def from_config_settings(settings: Mapping[str, str | list[str]]) -> Options:
    """`-C jetson.NAME=VALUE` means `--NAME VALUE`, and a switch takes true or false."""
    argv = []
    for key, values in settings.items():
        if not key.startswith("jetson."):
            continue
        name = key.removeprefix("jetson.").replace("_", "-")
        is_switch = getattr(Options, name.replace("-", "_"), None) is False
        for value in [values] if isinstance(values, str) else values:
            if not is_switch:
                argv.append(f"--{name}={value}")
            elif value.lower() in ("", "true", "1", "yes", "on"):
                argv.append(f"--{name}")
            elif value.lower() not in ("false", "0", "no", "off"):
                raise UsageError(f"{key} is {value!r}. Give it true or false.")
    return Options.of(parser().parse_args(argv))


def add_roots(parser: argparse.ArgumentParser) -> None:
    for name in ROOTS:
        text = "a folder with the target's libraries, in place of the locked ones"
        parser.add_argument(f"--{name}-root", type=folder, metavar="DIR", help=text)


def roots_of(parsed: object) -> dict[str, Path]:
    return {name: root for name in ROOTS if (root := getattr(parsed, f"{name}_root"))}
