"""Putting a session that the helper made behind the object that a program is constructing.

That object keeps its class, so `type`, `pickle` and a subclass's own members work as before.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..runtime.api import RUNS

_INNER = "_ort_jetson_inner"


def prepare(plain: Any, provider_failure: type[Exception]) -> None:
    """Let each instance of `plain` hand its runs to an inner session, if it has one."""

    def handed_on(name: str) -> Callable[..., Any]:
        own = vars(plain).get(name)  # otherwise its base's, which a program may yet replace

        @functools.wraps(getattr(plain, name))
        def method(session: Any, *arguments: Any, **named: Any) -> Any:
            if (inner := vars(session).get(_INNER)) is not None:
                try:
                    return getattr(inner, name)(*arguments, **named)
                except provider_failure:  # ORT's own method falls back to another provider
                    if not session._enable_fallback:
                        raise
            return (own or getattr(plain.__base__, name))(session, *arguments, **named)

        return method

    for name in (*RUNS, "io_binding"):
        if hasattr(plain, name):
            setattr(plain, name, handed_on(name))
    plain._sess = property(_get_core, _set_core, _drop_core)


def adopt(session: Any, made: Any, plain: type) -> None:
    _drop_core(session)  # a program may construct one object twice
    members = dict(vars(made))
    if type(made) is plain:
        vars(made).clear()
        members["_ort_jetson_origin"] = made  # the engine cache is sealed when it ends
    else:
        members = {n: v for n, v in members.items() if n not in ("_sess", "_ort_jetson_pair")}
        members[_INNER] = made
        if hasattr(made, "_ort_jetson_pair"):
            counts = made.get_run_counts()
            members["get_run_counts"] = lambda: counts
    for name, value in members.items():
        setattr(session, name, value)


def _get_core(session: Any) -> Any:
    members = vars(session)
    if _INNER in members:
        return members[_INNER]._sess
    if "_sess" not in members:
        raise AttributeError("_sess")
    return members["_sess"]


def _set_core(session: Any, core: Any) -> None:
    """`set_providers` does this, and the inner session has then had its day."""
    _drop_core(session)
    vars(session)["_sess"] = core


def _drop_core(session: Any) -> None:
    for name in ("_sess", _INNER):
        vars(session).pop(name, None)
