"""`python -m ort_jetson`, and the entry point of the .pyz. Any Python can parse this file."""

import sys

_TOO_OLD = """\
error: ort-jetson needs Python 3.8 or later, and this is Python %d.%d.
On JetPack 5 or later, run it with the system's python3.
On JetPack 4, CUDA 10.2 needs ONNX Runtime 1.11 or older, which this project does not build.
Run `sudo apt install python3.8 python3.8-venv`, and use that Python to install NVIDIA's 1.11
wheel from the Jetson Zoo (elinux.org/Jetson_Zoo) with `ort-jetson install WHEEL`.
"""

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.stderr.write(_TOO_OLD % sys.version_info[:2])
        sys.exit(1)
    from ort_jetson.cli import main

    sys.exit(main())
