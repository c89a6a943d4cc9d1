"""`step configure` and `step build`, which the top-level CMakeLists.txt runs."""

import json
from pathlib import Path

from ..system import files
from ..system.errors import BuildError
from .ninja import build, configure


def main(argv: list[str]) -> int:
    step, folder = argv[0], Path(argv[1])
    plan = json.loads((folder / "plan.json").read_text())
    try:
        if step == "configure":
            configure(folder, plan["arguments"])
        else:
            build(folder, plan["jobs"])
    except BuildError as error:
        # The backend shows it last, below what the outer Ninja has to say.
        files.write(folder / "failure.txt", str(error))
        return 1
    return 0
