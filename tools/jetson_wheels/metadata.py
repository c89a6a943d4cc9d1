"""Gives scikit-build-core the version and dependencies that the backend settled on."""

import json
import os
from collections.abc import Mapping
from typing import Any

# scikit-build-core passes a provider no settings of ours, so the backend gives its process this.
VARIABLE = "JETSON_PROJECT_METADATA"


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(os.environ[VARIABLE]))


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    """A wheel's dependencies come from ORT's source, which the sdist does not hold."""
    return {"dependencies": True}
