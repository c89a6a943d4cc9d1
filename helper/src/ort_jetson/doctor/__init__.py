"""`doctor`: look at the files, then try the real thing in child processes."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Callable

from .. import child, environment, invocation, receipt
from ..arguments import DEFAULT_TIMEOUT
from ..board.driver import Driver
from ..board.libraries import is_driver
from ..board.machine import Machine
from ..inference import onnx_file
from ..manifest import CPU, CUDA, TENSORRT
from . import binaries, failures, files, host, model, probes
from .binaries import Build
from .findings import Finding, Report


def examine(
    machine: Machine,
    model_path: Path | None = None,
    gpu: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    facts = onnx_file.read(model_path) if model_path else None
    report = Report(machine, gpu)

    def call(function: Callable[..., object], *arguments: object) -> child.Outcome:
        return child.call(function, *arguments, timeout=timeout)

    copies = environment.copies()
    copies.sort(key=lambda copy: not copy.importable)
    if not copies or not (copies[0].importable or copies[0].owners):
        message = f"onnxruntime is not installed for {invocation.python()}"
        report.findings.append(Finding("not-installed", message, receipt.install_command()))
        return report
    build = binaries.inspect(copies[0], machine)
    report.onnxruntime = {
        "name": build.manifest.name,
        "version": build.manifest.version,
        "location": str(copies[0].site),
        "target": build.manifest.target if build.ours else None,
    }
    report.findings += files.check(copies)
    whole = not report.errors

    imported = call(probes.import_runtime)
    listed = imported.value["providers"] if imported.value else []
    report.providers = {name: "untested" for name in (TENSORRT, CUDA, CPU) if name in listed}
    driver = None
    if gpu and (CUDA in listed or TENSORRT in listed):
        outcome = call(probes.ask_driver)
        driver = Driver(**outcome.value) if outcome.value else Driver(True, error=outcome.failure)
        report.driver = asdict(driver)
        machine = replace(machine, sm=driver.sm or machine.sm)
    suspicions = list(binaries.check_fit(build, machine))
    afresh = receipt.install_command(same_wheel=False)
    if driver and (old := host.old_driver(driver, binaries.cuda_version(build), machine, afresh)):
        suspicions.append(old)

    problems = [failures.of_import(imported)] if imported.failure else []
    problems += _run_providers(report, build, machine, driver, call)
    if listed and list(report.providers) == [CPU] and whole:
        message = f"{build.manifest.name} {build.manifest.version} has no GPU provider"
        problems.append(Finding("cpu-only", message, receipt.install_command()))
    if driver and driver.error:
        problems.append(host.why_no_gpu(driver, machine))
    report.findings += _weigh(suspicions, problems, report)

    if model_path and facts and report.providers.get(CPU) == "ok":
        # Not TensorRT, which would spend minutes on an engine.
        provider = CUDA if report.providers.get(CUDA) == "ok" else CPU
        outcome = call(probes.load_model, str(model_path), provider)
        report.model, findings = model.check(model_path, facts, provider, outcome)
        report.findings += findings
    return report


def _run_providers(
    report: Report,
    build: Build,
    machine: Machine,
    driver: Driver | None,
    call: Callable[..., child.Outcome],
) -> list[Finding]:
    reachable = driver is not None and driver.error is None
    missing = binaries.missing_libraries(build, machine)
    if not reachable:  # the driver's absence is one finding, or none with --no-gpu
        missing = {p: [m for m in ms if not is_driver(m.soname)] for p, ms in missing.items()}
    findings = []
    for provider in reversed(report.providers):
        if provider != CPU and not (reachable and report.providers[CPU] == "ok"):
            continue
        outcome = call(probes.run_sample, provider)
        finding = failures.of_run(provider, outcome)
        report.providers[provider] = "failed" if finding else "ok"
        if finding is None:
            missing[provider] = []  # whatever the loader did, it worked
        elif not missing.get(provider):
            missing[provider] = binaries.named_in(outcome.text, machine)
            findings += [] if missing[provider] else [finding]
    # A provider that the imported build does not list is a leftover.
    kept = [p for p in missing if p in report.providers or not report.providers]
    faults = [fault for provider in kept for fault in missing[provider]]
    return [*binaries.check_libraries(faults, build, machine), *findings]


def _weigh(suspicions: list[Finding], problems: list[Finding], report: Report) -> list[Finding]:
    """A cause hides its symptoms, and a run that works overrules a suspicion."""
    if report.gpu_ran and "failed" not in report.providers.values():
        suspicions = [replace(finding, severity="warning") for finding in suspicions]
    found = suspicions + [p for p in problems if p.code not in {s.code for s in suspicions}]
    symptoms = ("import-failed", "run-failed", "cpu-fallback", "crash")
    causes = [f for f in (*report.errors, *found) if f.severity == "error"]
    if any(finding.code not in symptoms for finding in causes):
        return [finding for finding in found if finding.code not in symptoms]
    return found
