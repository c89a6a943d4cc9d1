"""Runs one of jetson_wheels' commands from a checkout, with nothing of ours installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "helper" / "src"))
    from jetson_wheels.cli import main

    sys.exit(main(sys.argv[1:]))
