"""Gives scikit-build-core the version and dependencies that the backend settled on."""

from collections.abc import Mapping
from typing import Any

# scikit-build-core calls the provider with nothing but pyproject.toml, in the backend's process.
settled: dict[str, Any] = {}


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    return dict(settled)


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    """A wheel's dependencies come from ORT's source, which the sdist does not hold."""
    return {"dependencies": True}
