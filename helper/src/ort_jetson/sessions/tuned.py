"""Choosing a stored plan that suits the caller, and making its session."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Collection, Mapping, Sequence

from ..system.errors import Error
from ..wheels.manifest import CPU, CUDA, TENSORRT
from . import recheck
from .loader import Loaded, Loader
from .plans import FUSED_BIAS, Plan, Store
from .replay import session as replay

# With one of these, the caller has taken charge of the stream, the memory or the capture.
_THE_CALLERS = ("user_compute_stream", "gpu_external_", "enable_cuda_graph", "trt_cuda_graph")


def load_stored(
    loader: Loader, wanted: Sequence[str], required: Collection[str], notes: list[str]
) -> tuple[Loaded, Plan] | None:
    """None if there is no plan to follow. One that fails is explained in `notes`."""
    plan = _stored(loader, wanted, required, notes)
    while plan:
        try:
            return load(loader, plan, [p for p in plan.providers if p in wanted], required), plan
        except Error as error:
            notes.append(f"the tuned settings ({plan}) failed, and fewer are used: {error}")
            if plan.buffers and FUSED_BIAS in plan.switches and "CUDNN" in str(error):
                plan = replace(plan, switches=[s for s in plan.switches if s != FUSED_BIAS])
                continue
        plan = replace(plan, buffers="") if plan.buffers else None
    return None


def load(loader: Loader, plan: Plan, providers: Sequence[str], required: Collection[str]) -> Loaded:
    varied = loader.varied(Path(plan.half) if plan.half else None, plan.options)
    varied = varied.configured(plan.config)
    if plan.buffers and not (plan.provider == CUDA and loader.replays_itself):
        loaded = replay.load(varied, plan, providers, required)
    else:
        loaded = varied.load(providers, required)
    loader.name_source(loaded.session)
    return loaded


def _stored(
    loader: Loader, wanted: Sequence[str], required: Collection[str], notes: list[str]
) -> Plan | None:
    settings, usable = loader.settings, [name for name in wanted if name in loader.available]
    # Tuning never tried the first two, and the third would save a model with our changes.
    untried = settings.int8 or settings.dla_core is not None
    if untried or loader.options.optimized_model_filepath or not (usable and Store.any_in(loader)):
        return None
    store = Store(loader, settings.fp16)
    plans = store.read()
    if not plans and settings.fp16 and TENSORRT not in usable:
        plans = Store(loader, False).read()
    suitable = (p for p in plans if p.provider in usable and set(required) <= {p.provider, CPU})
    plan = next(suitable, None)
    if plan and loader.other_weights:
        notes.append("the tuned settings are not used, as the session's options replace weights")
        return None
    if plan and plan.half and not store.judged and (why := recheck.objection(loader, plan)):
        notes.append(f"the tuned half-precision copy is not used, as {why}; tune the model again")
        plan = replace(plan, half="")
    own = [key for key, value in settings.options.items() if str(value) not in ("0", "False", "")]
    # A replay leaves nothing in a profile.
    refused = loader.options.enable_profiling or _is_turned_off(settings.options)
    if plan and (refused or any(key.startswith(_THE_CALLERS) for key in own)):
        return replace(plan, buffers="")
    return plan


def _is_turned_off(options: Mapping[str, object]) -> bool:
    """By the switches of the wheel's own replay."""
    choices = options.get("replay"), os.environ.get("ORT_CUDA_REPLAY")
    return any(str(choice).lower() in ("off", "0", "false") for choice in choices)
