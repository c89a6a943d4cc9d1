"""`hook NAME ARGUMENTS RESULT`: one of scikit-build-core's hooks, as the backend runs it."""

import json
from pathlib import Path

from scikit_build_core import build


def main(argv: list[str]) -> int:
    name, arguments, result = argv
    Path(result).write_text(getattr(build, name)(*json.loads(arguments)))
    return 0
