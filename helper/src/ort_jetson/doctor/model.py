"""`doctor MODEL`: whether the user's model loads, and which of its nodes stay on the CPU."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from .. import invocation
from ..child import Outcome
from ..inference.onnx_file import Model
from ..manifest import CPU
from ..placement import log as placement
from ..placement.log import CpuNode
from .findings import Finding

_REASONS = {
    "no-kernel": "CUDA has no kernel for it at this opset and type",
    "attributes": "CUDA's kernel does not support its attributes",
    "unknown": "ORT does not say why",
}
# The opset for which ORT's CUDA provider has the most kernels; it lags behind the newest ones.
_SAFE_OPSET = 17


def check(
    path: Path, model: Model, provider: str, outcome: Outcome
) -> tuple[dict[str, object], list[Finding]]:
    where = placement.parse(outcome.output)
    facts: dict[str, object] = {
        "path": str(path),
        "ir_version": model.ir_version,
        "opsets": model.opsets,
        "nodes": where.nodes if provider != CPU else {},
        "cpu_nodes": [asdict(node) for node in where.on_cpu],
    }
    if outcome.failure:
        return facts, [_load_failure(path, model, outcome.failure)]
    # ORT keeps arithmetic on shapes on the CPU because that is faster.
    slow = [node for node in where.on_cpu if node.reason != "shape"]
    if provider != CPU and (slow or list(where.nodes) == [CPU]):
        return facts, [_fallback(path, model, slow)]
    return facts, []


def _load_failure(path: Path, model: Model, failure: str) -> Finding:
    if match := re.search(r"max supported IR version: ([0-9]+)", failure):
        return Finding(
            "ir-version",
            f"{path} has IR version {model.ir_version}, and this ORT reads up to {match[1]}\n"
            f"Export it with ir_version={match[1]}. The fix restamps a copy, which is enough "
            "unless the model uses a newer data type.",
            _rewrite(path, f"m.ir_version = {match[1]}", f"ir{match[1]}"),
        )
    if match := re.search(r"support for domain (\S+) is till opset ([0-9]+)", failure):
        domain, limit = match[1], int(match[2])
        return Finding(
            "opset",
            f"{path} uses opset {model.opsets.get(domain)} of {domain}, and this ORT runs up to "
            f"{limit}\nExport it with opset_version={limit} or lower. The fix converts a copy.",
            _convert(path, limit),
        )
    check = "import onnx, sys; onnx.checker.check_model(sys.argv[1], full_check=True)"
    fix = shlex.join([invocation.python(), "-c", check, str(path)])
    return Finding("model", f"{path} does not load: {failure}", fix)


def _fallback(path: Path, model: Model, nodes: list[CpuNode]) -> Finding:
    groups = defaultdict(list)
    for node in nodes:
        groups[node.op, node.reason].append(node.name or "unnamed")
    lines = [f"{len(nodes) or 'all'} of the nodes of {path} would run on the CPU"]
    for (op, reason), names in sorted(groups.items()):
        more = f" and {len(names) - 3} more" if names[3:] else ""
        lines.append(f"{op} ({', '.join(names[:3])}{more}): {_REASONS[reason]}")
    if model.opsets.get("ai.onnx", 0) > _SAFE_OPSET:
        lines.append(f"CUDA's kernels lag behind new opsets: try opset_version={_SAFE_OPSET}.")
        return Finding("cpu-nodes", "\n".join(lines), _convert(path, _SAFE_OPSET))
    lines.append("Replace these operators, or see whether TensorRT takes them.")
    return Finding("cpu-nodes", "\n".join(lines), invocation.command("warmup", str(path)))


def _convert(path: Path, opset: int) -> str:
    return _rewrite(
        path, f"m = onnx.version_converter.convert_version(m, {opset})", f"opset{opset}"
    )


def _rewrite(path: Path, statement: str, suffix: str) -> str:
    code = f"import onnx, sys; m = onnx.load(sys.argv[1]); {statement}; onnx.save(m, sys.argv[2])"
    copy = path.with_name(f"{path.stem}.{suffix}.onnx")
    return shlex.join([invocation.python(), "-c", code, str(path), str(copy)])
