"""What `doctor` reports, and the verdict that follows from it."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass, field

from ..board.machine import Machine
from ..errors import Exit

# Any other error means that the installation is broken.
_EXIT_OF_CODE = {
    **dict.fromkeys(("no-gpu", "container-runtime", "permission"), Exit.NO_GPU),
    **dict.fromkeys(("cpu-only", "cpu-fallback", "cpu-nodes"), Exit.CPU_FALLBACK),
}
_VERDICTS = {
    "ok": "The GPU ran the test model, and its numbers are right.",
    "untested": "No fault found. The GPU was NOT tested: run doctor where the GPU is.",
    "broken": "ONNX Runtime is broken here. Start with the first fix.",
    "no-gpu": "ONNX Runtime cannot reach a GPU.",
    "cpu-fallback": "Work that belongs on the GPU would run on the CPU.",
}


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str | None = None  # a shell command
    severity: str = "error"  # or "warning", which does not change the exit code


@dataclass
class Report:
    machine: Machine
    gpu_wanted: bool
    onnxruntime: dict[str, object] | None = None
    driver: dict[str, object] | None = None
    providers: dict[str, str] = field(default_factory=dict)  # "ok", "failed" or "untested"
    model: dict[str, object] | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def gpu_ran(self) -> bool:
        return any(s == "ok" and not p.startswith("CPU") for p, s in self.providers.items())

    @property
    def exit_code(self) -> Exit:
        codes = [_EXIT_OF_CODE.get(finding.code, Exit.BROKEN) for finding in self.errors]
        return min(codes, default=Exit.OK if self.gpu_ran or not self.gpu_wanted else Exit.NO_GPU)

    @property
    def status(self) -> str:
        if self.exit_code:
            return self.exit_code.name.lower().replace("_", "-")
        return "ok" if self.gpu_ran else "untested"

    def to_dict(self) -> dict[str, object]:
        return {
            "status": self.status,
            "exit_code": int(self.exit_code),
            "gpu_ran": self.gpu_ran,
            "machine": self.machine.facts(),
            "onnxruntime": self.onnxruntime,
            "driver": self.driver,
            "providers": self.providers,
            "model": self.model,
            "findings": [asdict(finding) for finding in self.findings],
        }

    def to_text(self) -> str:
        lines = []
        if self.onnxruntime:
            lines.append("{name} {version} in {location}".format(**self.onnxruntime))
        if self.driver and self.driver["name"]:
            lines.append(
                "GPU: {name}, SM {sm}, with a driver for CUDA {cuda}".format(**self.driver)
            )
        lines += [f"  {name:<27}{state}" for name, state in self.providers.items()]
        if self.model and isinstance(nodes := self.model["nodes"], dict) and nodes:
            counts = ", ".join(f"{count} on {name}" for name, count in nodes.items())
            lines.append(f"Nodes of {self.model['path']}: {counts}")
        for finding in self.findings:
            message = textwrap.indent(finding.message, "  ").lstrip()
            lines += ["", f"{finding.severity} [{finding.code}]: {message}"]
            lines += [f"  fix: {finding.fix}"] if finding.fix else []
        return "\n".join([*lines, "", _VERDICTS[self.status]]).lstrip()
