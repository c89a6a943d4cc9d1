"""Making one session on one chain of providers, through the cache.

A chain is first surveyed in a child process. Once that is noted, only this process loads it.
"""

from __future__ import annotations

import copy
import hashlib
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Collection, Mapping, Sequence

from ..board import driver
from ..engines import alias, engine_cache, repair, users
from ..engines.engine_cache import Entry
from ..engines.fingerprint import Fingerprint
from ..engines.notes import Notes
from ..model import onnx_file
from ..placement import survey
from ..placement.survey import Chain, Survey
from ..runtime import api, dimensions, failures, forks, neighbours, quantised, session_options
from ..system.child import Outcome
from ..system.errors import Error, ProviderError
from ..system.versions import label, numbers
from ..wheels.features import PROFILE_NAMES, REPLAY
from ..wheels.manifest import CPU, CUDA, TENSORRT
from . import precision
from .settings import Settings


@dataclass(frozen=True)
class Loaded:
    session: Any
    survey: Survey = field(default_factory=Survey)
    entry: Entry | None = None  # if TensorRT takes part
    cached: bool = False  # whether its engines were there already
    rebuilt: bool = False  # whether ORT built one again, though it was there
    cautions: Sequence[str] = ()  # about settings that this TensorRT does not follow

    @property
    def nodes(self) -> dict[str, int]:
        return self.survey.placement.nodes


class Loader:
    on_trial = False  # whether an engine that gave wrong numbers may be loaded, to judge it again

    def __init__(self, source: Path | bytes, settings: Settings, options: Any = None) -> None:
        self.model = onnx_file.read(source)
        self.source, self.settings = source, settings.resolved(self.model)
        onnx_file.check_weights(source, self.model)
        self.fingerprint = Fingerprint.of(self.files)
        api.load()
        import onnxruntime as ort

        self._version: str = ort.__version__
        self._copy = api.installed()
        self.options, self._callers = api.session_options(options), options is not None
        # What is cached or tuned has the file's weights.
        self.other_weights = self._callers and self._given_other_weights()
        self.notes = Notes(engine_cache.folder(settings.cache))
        self.available: list[str] = ort.get_available_providers()
        # Options that do not move nodes, and so are no part of a survey or a key.
        self._speed: Chain = {CUDA: {}, TENSORRT: {}}
        if any(None in sizes for sizes in self.model.inputs.values()):
            # Other wheels have cuDNN search again at every new shape, by default slowly.
            self._speed[CUDA]["cudnn_conv_algo_search"] = "HEURISTIC"
        asked = self._callers and not self.other_weights
        self._overrides = dimensions.overrides(self.options, source) if asked else {}
        self.model = dimensions.applied(self.model, source, self._overrides)

    @property
    def files(self) -> list[Path]:
        """The model's, and then those of its external data."""
        if isinstance(self.source, bytes):
            return []
        return [self.source, *(self.source.parent / name for name in self.model.external_data)]

    @property
    def features(self) -> Collection[str]:
        """Another maker's wheel has none."""
        manifest = self._copy.manifest
        return manifest.features if manifest else ()

    @property
    def replays_itself(self) -> bool:
        """Whether a plain session on CUDA does so. It needs the driver's green contexts."""
        if REPLAY not in self.features:
            return False
        return numbers(driver.query(self.settings.device_id).cuda or "") >= (12, 5)

    def varied(
        self, source: Path | None = None, options: Mapping[str, str] | None = None, stream: int = 0
    ) -> Loader:
        """For another form of the model, more options of CUDA's, or a stream of ours.

        The caller's own options still come first.
        """
        other = copy.copy(self)
        if source:
            other.source = source
            other.model = dimensions.applied(onnx_file.read(source), source, self._overrides)
            other.fingerprint = Fingerprint.of(other.files)
        lent = {"user_compute_stream": str(stream)} if stream else {}
        other._speed = {
            CUDA: {**self._speed[CUDA], **(options or {}), **lent},
            TENSORRT: {**self._speed[TENSORRT], **lent},
        }
        return other

    def configured(self, entries: Mapping[str, str]) -> Loader:
        """With more config entries. The caller's own come first, and its options stay unchanged."""
        other = copy.copy(self)
        for key, value in entries.items():
            if api.config_entry(self.options, key) is None:
                other.options, other._callers = session_options.copy_of(other.options), False
                other.options.add_session_config_entry(key, value)
        return other

    def frozen(self) -> Loader:
        """For a later load, by which time the caller may have changed its options or its folder."""
        other = copy.copy(self)
        if isinstance(self.source, Path):
            other.source = self.source.absolute()
        if self._callers:
            other.options, other._callers = session_options.copy_of(self.options), False
        return other

    def name_source(self, session: Any) -> None:
        """`set_providers` loads the model again, and must get the caller's own."""
        if isinstance(self.source, bytes):
            session._model_path, session._model_bytes = None, self.source
        else:
            session._model_path = str(self.source)

    def load(self, providers: Sequence[str], required: Collection[str] = ()) -> Loaded:
        """A session in which the first of `providers` is alive, and the GPU has nodes."""
        if not providers:
            return Loaded(self._create({}))
        if providers[0] not in self.available:
            raise ProviderError(f"this onnxruntime was built without {providers[0]}")
        forks.refuse(driver.query(self.settings.device_id).error)
        neighbours.refuse_another_runtime(self._copy.package)
        chain = {
            name: self.settings.provider_options(name, self.model)
            for name in providers
            if name in self.available
        }
        if TENSORRT in chain:
            loaded = self._load_with_engines(chain, required)
        else:
            key = self.key(chain)
            found = self.notes.survey(key) or self._survey(chain, key)
            found.require(chain, required)
            loaded = Loaded(self._create(chain), found)
        if CUDA in chain:
            quantised.check(self.model.bits, self.settings.device_id)
        forks.note(loaded.session)
        return loaded

    def key(self, chain: Chain) -> dict[str, Any]:
        """All that a chain's engines, placement or speed depend on."""
        users.add(self.notes.cache, self._copy.site)
        device = self.settings.device_id
        versions = {
            "onnxruntime": self._version,
            "build": api.build_of(self._copy),
            "tensorrt": engine_cache.tensorrt_version() if TENSORRT in chain else None,
            "optimization": int(self.options.graph_optimization_level),
            **survey.graph_settings(self.options),
            **({"dimensions": self._overrides} if self._overrides else {}),
        }
        if isinstance(self.source, bytes):
            hashes = [hashlib.sha256(self.source).hexdigest()]
        else:
            # Only an engine holds the weights.
            files = self.files if TENSORRT in chain else self.files[:1]
            hashes = list(map(self.notes.sha256, files))
        return engine_cache.describe(hashes, versions, driver.query(device), chain)

    def _given_other_weights(self) -> bool:
        model = self.model
        elsewhere = model.external_data and api.config_entry(self.options, api.WEIGHTS_FOLDER)
        return bool(elsewhere) or session_options.replace_weights(
            self.options, model.weights, model.external_data
        )

    def _load_with_engines(self, chain: Chain, required: Collection[str]) -> Loaded:
        if self.other_weights:
            raise ProviderError(
                f"{TENSORRT} is not used, as its engine would have the file's weights, and not "
                "those of the session's options"
            )
        if (api.tensorrt_of(self._copy) or 0) >= precision.FIRST_TYPED_TENSORRT:
            return self._load_typed(chain, required)
        key = self.key(chain)
        return self._open_engines(chain, required, key, self._entry(key))

    def _load_typed(self, chain: Chain, required: Collection[str]) -> Loaded:
        """For a TensorRT that takes every type from the model."""
        options = chain[TENSORRT]
        fp16, int8 = (options[switch] == "True" for switch in precision.SWITCHES)
        if options.get("trt_dla_enable") != "True":  # ORT uses a DLA only with one of these
            options.update(dict.fromkeys(precision.SWITCHES, "False"))
        given, key = self, self.key(chain)
        cautions = [precision.NO_INT8] * (int8 and "DequantizeLinear" not in self.model.ops)
        if fp16:
            halved = {**key, "versions": {**key["versions"], "half": True}}
            try:
                half = precision.half_copy(
                    self._entry(halved), self.source, self.files, self.model, self.settings
                )
            except Error as error:
                cautions.append(f"{precision.NO_FP16}: {error}")
            else:
                given, key = self.varied(half), halved
                self.fingerprint.check()
        loaded = given._open_engines(chain, required, key, self._entry(key))
        self.name_source(loaded.session)
        return replace(loaded, cautions=cautions)

    def _open_engines(
        self, chain: Chain, required: Collection[str], key: dict[str, Any], entry: Entry
    ) -> Loaded:
        options = chain[TENSORRT]
        options.update(trt_engine_cache_enable="True", trt_engine_cache_path=str(entry.folder))
        if numbers(self._version) >= (1, 15):
            options.setdefault(repair.TIMING_OPTION, "True")
        here, in_child = partial(self._create, entry=entry), partial(self._run_child, entry=entry)
        later = partial(self.frozen()._create, entry=entry)
        engines = repair.Engines(
            self.source, chain, self._profiles(), entry, self.notes, key, here, in_child, later
        )
        if entry.fault and not self.on_trial:
            raise ProviderError(f"{TENSORRT} is not used, as `warmup` found that {entry.fault}")
        ready = engines.open(required)
        return Loaded(ready.session, ready.survey, entry, ready.cached, ready.rebuilt)

    def _entry(self, key: dict[str, Any]) -> Entry:
        """Engines do not depend on the providers that follow TensorRT."""
        cache, options = self.notes.cache, key["options"]
        name = getattr(self.source, "name", "model.onnx" if self.model.ir_version else "model.ort")
        entry = Entry(cache, {**key, "options": {TENSORRT: options[TENSORRT]}}, name)
        # ort-jetson 0.1 keyed by the whole chain and not by the build, of which there was one.
        manifest = self._copy.manifest
        if not entry.sealed and (manifest is None or label(manifest.version)[-1:] in ([], ["1"])):
            versions = {name: v for name, v in key["versions"].items() if name != "build"}
            for chain in (options, {CUDA: {}, **options}):
                old = Entry(cache, {**key, "versions": versions, "options": chain})
                if old.sealed:
                    return old
        return entry

    def _profiles(self) -> repair.Profiles:
        names = self.settings.profiled(self.model.inputs)
        colons = PROFILE_NAMES in self.features
        name = next((n for n in names if "," in n or (":" in n and not colons)), None)
        why = f"this onnxruntime cannot read a profile for the name {name!r}" if name else ""
        return repair.Profiles(self.settings.profiles(self.model.inputs), len(names), why)

    def _survey(self, chain: Chain, key: object) -> Survey:
        outcome = self._run_child(chain)
        found = survey.judge(outcome, chain, self.source) if outcome else Survey()
        self.notes.put_survey(key, found)
        return found

    def _run_child(self, chain: Chain, entry: Entry | None = None) -> Outcome | None:
        with alias.named(self.source, self._name(entry)) as (source, files):
            outcome = survey.run(source, files, chain, self.options, self._overrides)
        self.fingerprint.check()
        return outcome

    def _create(self, chain: Chain, entry: Entry | None = None) -> Any:
        first = next(iter(chain), CPU)
        # Named, the CPU is taken without a warning. With its fallback off, it must not be named.
        off = api.config_entry(self.options, "session.disable_cpu_ep_fallback") == "1"
        providers = [
            *((name, self._with_speed(name, chain[name])) for name in chain),
            *([] if off and chain else [CPU]),
        ]
        with alias.named(self.source, self._name(entry)) as (source, _):
            try:
                session = api.create(source, self.options, providers)
            except Exception as error:  # ORT's exceptions share no other base
                if chain:
                    forks.refuse(str(error))
                raise failures.explain(first, str(error)) from error
        if entry:  # it may have built an engine
            self.fingerprint.check()
        if first not in session.get_providers():
            # ORT gave its reason only to stderr, where a child's can be read.
            outcome = self._run_child(chain, entry)
            raise failures.explain(first, None, outcome.output if outcome else "")
        self.name_source(session)
        return session

    def _with_speed(self, provider: str, options: Mapping[str, str]) -> dict[str, str]:
        ours = self._speed[provider]
        # A caller who passes on another session's options names the stream 0, which is none.
        lent = {key: value for key, value in ours.items() if key == "user_compute_stream"}
        return {**ours, **options, **lent}

    def _name(self, entry: Entry | None) -> str | None:
        # External data is looked for beside the name.
        return entry.model_name if entry and not self.model.external_data else None
